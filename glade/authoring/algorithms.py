"""Ways to combine algorithms: generators that yield passes."""

from collections.abc import Callable, Iterable
from typing import Any

from glade.authoring.gla import GLA, Pass, Passes
from glade.errors import InputError


def as_passes(request: Any) -> list[Pass]:
    """What an algorithm yielded, as a list. A bare GLA asks for one full pass."""
    items = request if isinstance(request, list) else [request]
    if not all(isinstance(item, Pass | GLA) for item in items):
        raise InputError(f"iterate must yield a glade.Pass or a GLA, not {type(request).__name__}")
    return [item if isinstance(item, Pass) else Pass(item) for item in items]


def answer_to(request: Any, samples: list[Any]) -> Any:
    return samples if isinstance(request, list) else samples[0]


def in_shared_scans(algorithms: Iterable[Passes]) -> Passes:
    """Run algorithms side by side, with one scan for the next pass of each. Returns their results."""
    running = dict(enumerate(algorithms))
    results: list[Any] = [None] * len(running)
    answers: dict[int, Any] = dict.fromkeys(running)
    while True:
        requests = {}
        for number, answer in answers.items():
            try:
                requests[number] = running[number].send(answer)
            except StopIteration as finished:
                results[number] = finished.value
        if not requests:
            return results
        wanted = {number: as_passes(request) for number, request in requests.items()}
        samples = iter((yield [one for passes in wanted.values() for one in passes]))
        answers = {
            number: answer_to(requests[number], [next(samples) for _ in passes])
            for number, passes in wanted.items()
        }


def with_each_pass(change: Callable[[Pass], Pass], algorithm: Passes) -> Passes:
    """The algorithm, with every pass that it asks for changed on the way."""
    answer = None
    while True:
        try:
            request = algorithm.send(answer)
        except StopIteration as finished:
            return finished.value
        answer = answer_to(request, (yield [change(one) for one in as_passes(request)]))
