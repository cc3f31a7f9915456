"""Finding the cases, and running each in a process of its own, so that none disturbs another."""

import importlib
import json
import logging
import pkgutil
import subprocess
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import bench.cases
from bench.session import CASES, Bench, Case, Skip
from bench.text import describe_finding
from glade.cache import list_cache, remove_unless_in_use


def find_cases() -> dict[str, Case]:
    for module in pkgutil.iter_modules(bench.cases.__path__, "bench.cases."):
        try:
            importlib.import_module(module.name)
        except Exception as error:
            print(f"{module.name} cannot be loaded: {error!r}", file=sys.stderr)
    return CASES


def area_of(case: Case) -> str:
    return case.__module__.removeprefix("bench.cases.")


def summary_of(case: Case) -> str:
    return (case.__doc__ or "").strip().partition("\n")[0]


def run_case(case: Case, settings: dict[str, Any], scratch: Path | None, live: bool) -> dict[str, Any]:
    """Run a case and print its findings: as they come if `live`, and otherwise together at the end."""
    title = f"{case.__name__}: {summary_of(case)}"
    if live:
        print(title, flush=True)
    result = _measure(case, settings, scratch, None if live else subprocess.DEVNULL)
    ending = f"  {result['status']} after {result['seconds']:.1f} s. {result.get('reason', '')}".rstrip()
    held_back = [] if live else [title, *map(describe_finding, result["findings"])]
    print("\n".join([*held_back, ending]), flush=True)
    return result


def _measure(
    case: Case, settings: dict[str, Any], scratch: Path | None, stdout: int | None
) -> dict[str, Any]:
    """The case's findings, including those made before a crash, and how it ended."""
    result = {"name": case.__name__, "area": area_of(case), "summary": summary_of(case), "status": "ok"}
    started = time.perf_counter()
    with tempfile.TemporaryDirectory(prefix="glade-bench-", dir=scratch) as folder:
        log = Path(folder, "findings.jsonl")
        log.touch()
        arguments = [case.__module__, case.__name__, str(log), json.dumps(settings)]
        command = [sys.executable, "-m", "bench.runner", *arguments]
        code = subprocess.run(command, cwd=Path(__file__).parents[1], stdout=stdout).returncode
        _forget_conversions(Path(folder))
        # Strict JSON has no NaN or infinity, so they become null.
        findings = [json.loads(line, parse_constant=lambda _: None) for line in log.read_text().splitlines()]
    if findings and findings[-1]["kind"] == "ending":
        ending = findings.pop()
        result |= {"status": ending["status"], "reason": ending["reason"]}
    elif code:
        result |= {"status": "failed", "reason": f"its process ended with code {code}"}
    elif broken := [entry["name"] for entry in _our_entries(findings) if entry["status"] != "ok"]:
        result |= {
            "status": "failed",
            "reason": f"no acceptable answer from {', '.join(dict.fromkeys(broken))}",
        }
    return result | {"seconds": time.perf_counter() - started, "findings": findings}


def _forget_conversions(folder: Path) -> None:
    for entry in list_cache():
        if entry.source and Path(entry.source).is_relative_to(folder.resolve()):
            remove_unless_in_use(entry.path)


def _our_entries(findings: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [finding["entries"][0] for finding in findings if finding["kind"] == "comparison"]


def _appender(log: Path) -> Callable[[dict[str, Any]], None]:
    def append(finding: dict[str, Any]) -> None:
        with log.open("a") as file:
            print(json.dumps(finding), file=file)
        if finding["kind"] != "ending":
            print(describe_finding(finding), flush=True)

    return append


def _run_here(module: str, name: str, log: str, settings: str) -> None:
    importlib.import_module(module)
    warnings.filterwarnings("ignore", message="(?s).*converge")  # peers are stopped early on purpose
    logging.getLogger("glade").setLevel(logging.ERROR)
    emit = _appender(Path(log))
    options = json.loads(settings)
    own_data = options.pop("own_data")
    try:
        CASES[name](
            Bench(folder=Path(log).parent, emit=emit, own_data=own_data and Path(own_data), **options)
        )
    except Skip as reason:
        emit({"kind": "ending", "status": "skipped", "reason": str(reason)})
    except Exception as error:
        traceback.print_exc()
        emit({"kind": "ending", "status": "failed", "reason": f"{type(error).__name__}: {error}"})


if __name__ == "__main__":
    _run_here(*sys.argv[1:])
