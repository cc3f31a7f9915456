"""report.html: the ranking of all comparisons, then every case's tables and plots."""

from pathlib import Path
from typing import Any

from bench.text import duration, entry_cells, verdict
from glade.report.page import Page

BRIEF_SECONDS = 0.1


def write_report(results: dict[str, Any], path: Path) -> None:
    page = Page("GLADE benchmarks")
    machine, cases = results["machine"], results["cases"]
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    hardware = f"{machine['cores']} cores ({machine['cpu']}), {machine['memory_bytes'] / 2**30:.0f} GiB"
    page.paragraph(f"{results['date']}. {hardware}, {machine['system']}. {versions}.")
    if any(case["quick"] for case in cases):
        page.paragraph("Quick sizes show that a case works. They say little about speed.", warning=True)
    if any(case.get("jobs", 1) > 1 for case in cases):
        page.paragraph("Cases ran side by side, and disturbed each other's times.", warning=True)
    _add_ranking(page, cases)
    for case in cases:
        _add_case(page, case)
    page.save(path)


def _add_ranking(page: Page, cases: list[dict[str, Any]]) -> None:
    ranked = [
        (case["name"], finding)
        for case in cases
        for finding in case["findings"]
        if finding.get("speedup") and not all(entry["ours"] for entry in finding["entries"])
    ]
    ranked.sort(key=lambda pair: pair[1]["speedup"])
    for heading, is_brief in (
        ("Against the fastest peer, worst first", False),
        ("Jobs of under 0.1 s", True),
    ):
        rows = [
            [name, finding["title"], duration(seconds), verdict(finding)]
            for name, finding in ranked
            if ((seconds := finding["entries"][0]["median"]) < BRIEF_SECONDS) == is_brief
        ]
        if rows:
            page.heading(heading)
            page.table(["case", "job", "our time", "ratio"], rows)


def _add_case(page: Page, case: dict[str, Any]) -> None:
    page.heading(case["name"] + " (quick)" * case["quick"])
    page.paragraph(f"{case['summary']} The case took {duration(case['seconds'])}.")
    if case["status"] != "ok":
        page.paragraph(f"{case['status'].capitalize()}: {case['reason']}", warning=True)
    if figures := [finding for finding in case["findings"] if finding["kind"] == "figure"]:
        page.table([], [[figure["title"], verdict(figure)] for figure in figures])
    for finding in case["findings"]:
        if finding["kind"] == "plot":
            page.lines(finding["title"], finding["lines"], x=finding["x"], y=finding["y"], log=finding["log"])
        elif finding["kind"] == "comparison":
            page.heading(finding["title"], level=3)
            page.paragraph(verdict(finding), warning=finding["met"] is False)
            header = ["contender", "median", "range", "first call", finding["score_name"], "memory added", ""]
            page.table(header, map(entry_cells, finding["entries"]))
