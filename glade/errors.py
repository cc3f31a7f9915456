"""The errors that users see."""

import difflib
from collections.abc import Iterable


class GladeError(Exception):
    """A failure that its message explains in full. The command line exits with 1."""


class InputError(GladeError, ValueError):
    """A mistake in the config, the data or a GLA's definition. The command line exits with 2."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a misspelt `kind` of thing, such as a column, which offers the nearest valid name."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = difflib.get_close_matches(str(name).casefold(), by_folded, n=1, cutoff=0.5)
    if nearest:
        return InputError(f"unknown {kind} {name!r}; did you mean {by_folded[nearest[0]]!r}?")
    choices = list(by_folded.values())
    listed = ", ".join(map(repr, choices[:12])) + (", ..." if len(choices) > 12 else "")
    return InputError(f"unknown {kind} {name!r}; the choices are: {listed or 'none'}")
