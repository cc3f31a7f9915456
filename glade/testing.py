"""Checks for GLA authors. Each raises AssertionError with what went wrong."""

import math
from typing import Any

import numpy as np

from glade.authoring.chunk import Chunk
from glade.authoring.gla import GLA
from glade.authoring.stacks import merge_into, terminated
from glade.authoring.state import State, copied, new_stack
from glade.authoring.values import is_numeric, leaves, map_leaves, plain
from glade.execution.engine import Engine
from glade.storage.importing import as_table


def check_gla(gla: GLA, data: Any, tolerance: float = 1e-9) -> None:
    """The merge laws and independence of splits, on a small table."""
    if not gla.overrides("iterate"):
        check_merge_laws(gla, data, tolerance)
    check_splits(gla, data, tolerance)


def check_merge_laws(gla: GLA, data: Any, tolerance: float = 1e-9) -> None:
    """Merging gives what one scan does, in any order and grouping, and changes only its first state."""
    table = as_table(data)
    gla = gla.prepared(table)

    def scanned(start: int, stop: int) -> State:
        state = new_stack(gla.layout(), 1)[0]
        if start < stop:
            gla.feed(state, Chunk(table, np.array([[start, stop]])))
        return state

    def value(state: State) -> Any:
        return plain(terminated(gla, copied(state)))

    def joined(state: State, other: State) -> State:
        state, before = copied(state), value(other)
        merge_into(gla, state, other)
        _assert_close(value(other), before, 0, "merge changed its second argument")
        return state

    cuts = 0, table.rows // 7, table.rows // 2, table.rows
    a, b, c, whole = *map(scanned, cuts, cuts[1:]), scanned(0, table.rows)
    laws = {
        "merging the parts differs from scanning the whole": joined(joined(a, b), c),
        "merge depends on how the parts are grouped": joined(a, joined(b, c)),
        "merge depends on the order of the parts": joined(joined(c, a), b),
        "merging an empty state changes the value": joined(joined(scanned(0, 0), whole), scanned(0, 0)),
    }
    expected = value(whole)
    for broken, state in laws.items():
        _assert_close(value(state), expected, tolerance, broken)
    terminated(gla, whole)
    _assert_close(value(whole), expected, 0, "terminate changed the state")


def check_splits(gla: GLA, data: Any, tolerance: float = 1e-9) -> None:
    """The value is the same for any number of workers and any size of chunk."""
    table = as_table(data)
    with Engine(workers=1) as engine:
        expected = engine.run(gla, table).value
    for workers, chunks in (1, 50), (2, 2), (5, 23):
        with Engine(workers, chunk_rows=table.rows // chunks + 1) as engine:
            broken = f"the value changes with {workers} workers and {chunks} chunks"
            _assert_close(engine.run(gla, table).value, expected, tolerance, broken)


def check_coverage(gla: GLA, data: Any, error: float, runs: int = 200, confidence: float = 0.95) -> float:
    """The share of intervals, at the moment of stopping, that hold the exact value.

    Fails if that is more than three standard errors below `confidence`, or if no run stops early.
    """
    table, held = as_table(data), []
    with Engine() as engine:
        truth = engine.run(gla, table).value
        for seed in range(runs):
            result = engine.run(gla, table, error=error, confidence=confidence, seed=seed)
            if not result.exact:
                held.append(_share_held(truth, result.value, result.low, result.high))
    if not held:
        raise AssertionError(
            f"no run stopped early: {gla.title} has no bounds, or needs more rows or more error"
        )
    coverage = float(np.mean(held))
    if coverage < confidence - 3 * math.sqrt(confidence * (1 - confidence) / len(held)):
        raise AssertionError(f"only {coverage:.1%} of {len(held)} intervals held the exact value")
    return coverage


def _share_held(truth: Any, value: Any, low: Any, high: Any) -> float:
    if hasattr(value, "column_names"):  # grouped
        truth, low, high = (
            np.array(one.to_pylist()) for one in (truth["value"], value["low"], value["high"])
        )
    inside = map_leaves(
        lambda exact, lower, upper: np.ravel((lower <= exact) & (exact <= upper)), truth, low, high
    )
    return float(np.concatenate(leaves(inside)).mean())


def _assert_close(value: Any, expected: Any, tolerance: float, broken: str) -> None:
    if not _close(value, expected, tolerance):
        raise AssertionError(f"{broken}: {value!r} is not {expected!r}")


def _close(value: Any, expected: Any, tolerance: float) -> bool:
    if hasattr(expected, "to_pydict"):
        value, expected = value.to_pydict(), expected.to_pydict()
    if isinstance(expected, dict) and isinstance(value, dict):
        return value.keys() == expected.keys() and all(
            _close(value[k], expected[k], tolerance) for k in value
        )
    if isinstance(expected, list | tuple) and isinstance(value, list | tuple):
        return len(value) == len(expected) and all(map(_close, value, expected, [tolerance] * len(value)))
    if is_numeric(expected) and is_numeric(value) and np.shape(value) == np.shape(expected):
        floor = tolerance * np.max(np.abs(expected), where=np.isfinite(expected), initial=0)
        return bool(np.allclose(value, expected, rtol=tolerance, atol=floor, equal_nan=True))
    if type(expected).__eq__ is object.__eq__ or hasattr(expected, "__dataclass_fields__"):
        return value is expected or (
            hasattr(expected, "__dict__") and _close(vars(value), vars(expected), tolerance)
        )
    return bool(np.array_equal(value, expected))
