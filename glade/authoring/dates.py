"""The calendar for kernels: `row.day.month` or `row.time.hour`, as on Python's dates."""

import numpy as np
from numba import types
from numba.extending import overload_attribute, overload_method

from glade.authoring.jit import jit

_DAY, _HOUR, _MINUTE = 86_400, 3_600, 60
_DAYS_IN_400_YEARS = 146_097
_EPOCH_FROM_YEAR_0 = 719_468  # in days, from the first of March
_EPOCH_WEEKDAY = 3


@jit(inline=True)
def _year_month_day(days: int) -> tuple[int, int, int]:
    """Counted in years that begin in March, so that a leap day comes last."""
    century, quarter_days = divmod(4 * (days + _EPOCH_FROM_YEAR_0) + 3, _DAYS_IN_400_YEARS)
    year, quarter_days = divmod(quarter_days | 3, 4 * 365 + 1)
    month, fifths = divmod(5 * (quarter_days // 4) + 2, 153)  # five months always have 153 days
    return 100 * century + year + (month >= 10), (month + 2) % 12 + 1, fifths // 5 + 1


_FROM_SECONDS = {
    "year": lambda seconds: _year_month_day(seconds // _DAY)[0],
    "month": lambda seconds: _year_month_day(seconds // _DAY)[1],
    "day": lambda seconds: _year_month_day(seconds // _DAY)[2],
    "hour": lambda seconds: seconds % _DAY // _HOUR,
    "minute": lambda seconds: seconds % _HOUR // _MINUTE,
    "second": lambda seconds: seconds % _MINUTE,
    "weekday": lambda seconds: (seconds // _DAY + _EPOCH_WEEKDAY) % 7,
}


def _teach(name: str) -> None:
    part = jit(_FROM_SECONDS[name], inline=True)

    def implementation(moment):  # type: ignore[no-untyped-def]  # numba compares the two signatures
        if moment.unit in ("", "Y", "M"):  # these have no fixed length
            return None
        tick, second = np.timedelta64(1, moment.unit), np.timedelta64(1, "s")
        seconds, ticks = max(1, int(tick // second)), max(1, int(second // tick))
        return lambda moment: part(np.int64(moment) * seconds // ticks)

    overload = overload_method if name == "weekday" else overload_attribute
    overload(types.NPDatetime, name, jit_options={"forceinline": True})(implementation)


for _name in _FROM_SECONDS:
    _teach(_name)
