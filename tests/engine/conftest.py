import numpy as np
import pyarrow as pa
import pytest

import glade


@pytest.fixture(scope="session")
def orders():
    """Every scalar type, each with gaps."""
    rng, rows = np.random.default_rng(0), 3000

    def with_gaps(values):
        return pa.array(values, mask=rng.random(rows) < 0.1)

    return pa.table(
        {
            "price": with_gaps(rng.lognormal(size=rows)),
            "quantity": with_gaps(rng.integers(-3, 9, rows)),
            "customer": with_gaps(rng.integers(-(2**62), 2**62, 50)[rng.integers(0, 50, rows)]),
            "rate": with_gaps(rng.integers(0, 5, rows) / 4),
            "city": with_gaps(rng.choice(["Oslo", "Orléans", "東京", "O'Fallon", "", "😀"], rows)),
            "day": with_gaps(np.datetime64("2024-01-01") + rng.integers(0, 40, rows)),
            "paid": with_gaps(rng.random(rows) < 0.5),
        }
    )


@pytest.fixture(scope="session")
def stored_orders(orders, tmp_path_factory):
    return glade.import_table(orders, tmp_path_factory.mktemp("engine") / "orders.glade")


@pytest.fixture(scope="session")
def engine():
    with glade.Engine(workers=2) as running:
        yield running


class Revenue(glade.GLA):
    def init(self):
        return {"money": glade.Additive(), "units": glade.Additive()}

    @glade.row_kernel
    def accumulate(state, row):
        state.money += row.price * row.quantity
        state.units += row.quantity

    def terminate(self, state):
        return state.money / state.units


@pytest.fixture(scope="session")
def revenue():
    return Revenue()
