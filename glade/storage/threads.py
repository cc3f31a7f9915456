"""Spreading work that releases the GIL over the cores."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

from ..machine import usable_cores

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

# Each thread holds a block of data, and beyond this many the disk or the memory bus is the limit.
_MOST_THREADS = 8


def thread_count() -> int:
    return min(usable_cores(), _MOST_THREADS)


def map_ahead(function: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
    """`map` on all cores, in order, with only a few items in flight."""
    threads = thread_count()
    pending: deque[Future[Outcome]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def one_ahead(items: Generator[Item, None, None]) -> Iterator[Item]:
    """The items, none of which is None. Each is made on another thread while the one before is used."""
    with closing(items), ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item


def map_all(
    function: Callable[[Item], Outcome], items: Iterable[Item], threaded: bool = True
) -> list[Outcome]:
    items = list(items)
    if len(items) < 2 or not threaded:
        return [function(item) for item in items]
    pool = ThreadPoolExecutor(thread_count())
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


def even_slices(length: int, parts: int) -> list[slice]:
    return [slice(length * part // parts, length * (part + 1) // parts) for part in range(parts)]
