"""python -m bench [CASE...] [--quick] [--out DIR]"""

import argparse
import datetime
import fnmatch
import json
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from pathlib import Path
from typing import Any

import glade
from bench import machine
from bench.report import write_report
from bench.runner import area_of, find_cases, run_case, summary_of
from bench.session import Case
from glade.cli.exits import exit_codes
from glade.cli.terminal import aligned

RESULTS_VERSION = 1


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser("python -m bench", description="Time GLADE against its peers.")
    add = root.add_argument
    add("cases", nargs="*", metavar="CASE", help="cases, areas or patterns such as 'sweep_*' (default: all)")
    add("--list", action="store_true", help="list the cases and run nothing")
    add("--quick", action="store_true", help="small sizes: checks that the cases work, and judges no target")
    add("--out", type=Path, default=Path("bench_results"), metavar="DIR", help="where the results go")
    add("--append", action="store_true", help="keep the results of other cases that are already in DIR")
    add("--repeats", type=int, metavar="N", help="timed runs of each contender (default: 3, or 1 if quick)")
    add("--jobs", type=int, metavar="N", help="cases to run at once (default: 1, or the cores if quick)")
    add(
        "--scratch",
        type=Path,
        metavar="DIR",
        help="where generated data goes (default: the temporary folder)",
    )
    add("--peers", default="", metavar="REGEX", help="run only the peers whose names match")
    add("--patience", type=float, default=120, metavar="SECONDS", help="when to give up on a slow peer")
    add("--data", type=Path, metavar="FILE", help="your own file, for the case own_data")
    add("--label", default="label", metavar="COLUMN", help="the label column of that file")
    return root


def select(patterns: list[str]) -> list[Case]:
    cases = find_cases()
    chosen: dict[str, Case] = {}
    for pattern in patterns or ["*"]:
        matches = {n: c for n, c in cases.items() if fnmatch.fnmatchcase(n, pattern) or area_of(c) == pattern}
        if not matches:
            raise glade.unknown_name("case", pattern, [*cases, *map(area_of, cases.values())])
        chosen |= matches
    return list(chosen.values())


def run_cases(cases: list[Case], options: argparse.Namespace) -> list[dict[str, Any]]:
    """Run the cases, saving after each, so that an interrupted run keeps what it has measured."""
    settings = {
        "quick": options.quick,
        "repeats": options.repeats or (1 if options.quick else 3),
        "own_data": options.data and str(options.data.absolute()),
        "own_label": options.label,
        "peers": options.peers,
        "patience": options.patience,
    }
    path = options.out / "results.json"
    earlier = json.loads(path.read_text())["cases"] if options.append and path.exists() else []
    by_name = {result["name"]: result for result in earlier}
    date = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    results = {"version": RESULTS_VERSION, "date": date, "machine": machine.describe(), "cases": earlier}
    jobs = min(options.jobs or (glade.usable_cores() if options.quick else 1), len(cases))
    run = partial(
        run_case, settings=settings, scratch=options.scratch and options.scratch.absolute(), live=jobs == 1
    )
    pool = ThreadPoolExecutor(jobs)
    try:
        for finished in as_completed([pool.submit(run, case) for case in cases]):
            result = finished.result()
            by_name[result["name"]] = result | {"quick": options.quick, "jobs": jobs, "peers": options.peers}
            results["cases"] = list(by_name.values())
            with glade.atomic_write(path) as file:
                file.write(json.dumps(results, indent=1, allow_nan=False).encode())
    finally:
        pool.shutdown(cancel_futures=True)
        write_report(results, options.out / "report.html")
    return [by_name[case.__name__] for case in cases]


def main(arguments: list[str] | None = None) -> None:
    options = parser().parse_args(arguments)
    with exit_codes():
        cases = select(options.cases or (["own_data"] if options.data else []))
        if options.list:
            print(aligned([area_of(case), case.__name__, summary_of(case)] for case in cases))
            return
        results = run_cases(cases, options)
    print(f"Wrote results.json and report.html in {options.out}")
    if failed := [result["name"] for result in results if result["status"] == "failed"]:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
