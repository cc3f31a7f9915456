"""Findings in words, for the terminal and the report."""

from typing import Any

Finding = dict[str, Any]


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def number(value: float | None) -> str:
    return "" if value is None else f"{value:.4g}"


def verdict(finding: Finding) -> str:
    """The finding's ratio or figure, with its target and whether that was met."""
    if finding["kind"] == "figure":
        text = f"{number(finding['value'])} {finding['unit']}".strip()
        limits = [
            f"{key.replace('_', ' ')} {finding[key]:g}"
            for key in ("at_least", "at_most")
            if finding[key] is not None
        ]
    else:
        text = (
            f"{finding['speedup']:.3g}x the speed of {finding['rival']}" if finding["speedup"] else "no ratio"
        )
        text = "over " * finding["is_lower_bound"] + text
        limits = [f"at least {finding['target']:.3g}x"] if finding["target"] else []
    outcome = {True: ": met", False: ": MISSED", None: ""}[finding["met"]]
    return f"{text} (target {' and '.join(limits)}{outcome})" if limits else text


def entry_cells(entry: Finding) -> list[str]:
    """Name, median, range, first call, score, memory growth and remarks."""
    times, peak = entry["seconds"], entry["peak_bytes"]
    spread = f"{duration(min(times))} to {duration(max(times))}" if len(times) > 1 else "one run" * len(times)
    remarks = filter(None, [entry["status"] if entry["status"] != "ok" else "", entry["detail"]])
    return [
        f"{entry['name']} {entry['version'] or ''}".strip(),
        duration(entry["median"]),
        spread,
        duration(entry["first_seconds"]),
        number(entry["score"]),
        "" if peak is None else f"{peak / 1e6:,.0f} MB",
        ": ".join(remarks),
    ]


def describe_finding(finding: Finding) -> str:
    if finding["kind"] == "plot":
        ends = [f"{name} {number(points[-1][1])}" for name, points in finding["lines"].items() if points]
        return f"  {finding['title']}: plotted; last {finding['y']}: {', '.join(ends)}"
    lines = [f"  {finding['title']}: {verdict(finding)}"]
    for name, median, spread, _, score, memory, remarks in map(entry_cells, finding.get("entries", [])):
        score = score and f"{finding['score_name']} {score}"
        lines.append(f"    {name:<36}{median:>9}  {spread:<21}{memory:>9}  {score}  {remarks}".rstrip())
    return "\n".join(lines)
