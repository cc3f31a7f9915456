"""A page built from headings, paragraphs, tables and plots. All text is escaped, and nothing is fetched."""

import base64
import io
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.resources import files
from typing import Any

import jinja2
import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from glade.atomic import atomic_write

STYLE: Any = {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
}


class Page:
    def __init__(self, title: str) -> None:
        self.title = title
        self._blocks: list[dict[str, Any]] = []

    def heading(self, text: str, level: int = 2) -> None:
        self._blocks.append({"kind": "heading", "text": text, "level": level})

    def paragraph(self, text: str, warning: bool = False) -> None:
        self._blocks.append({"kind": "paragraph", "text": text, "warning": warning})

    def table(self, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        self._blocks.append({"kind": "table", "header": header, "rows": list(rows)})

    @contextmanager
    def plot(self, caption: str, *, x: str, y: str, log: str = "", height: float = 3.6) -> Iterator[Axes]:
        """Axes to draw on; `log` names the logarithmic ones. Pass users' text through `literal`."""
        with matplotlib.rc_context(STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            figure = Figure(figsize=(8.6, height), layout="constrained")
            axes = figure.subplots()
            axes.set(xlabel=literal(x), ylabel=literal(y))
            axes.set(**{f"{axis}scale": "log" for axis in log})
            yield axes
            if axes.get_legend_handles_labels()[0]:
                figure.legend(loc="outside right upper")
            image = io.BytesIO()
            figure.savefig(image, format="svg", metadata={"Date": None})
        self._blocks.append(
            {"kind": "plot", "text": caption, "svg": base64.b64encode(image.getvalue()).decode()}
        )

    def lines(
        self, caption: str, lines: Mapping[str, Sequence[Sequence[float]]], **axes_options: Any
    ) -> None:
        """A plot of named lines of (x, y) points."""
        with self.plot(caption, **axes_options) as axes:
            for name, points in lines.items():
                if points:
                    label = literal(name) if len(lines) > 1 else None
                    axes.plot(*zip(*points, strict=True), marker=".", label=label)

    def save(self, path: str | os.PathLike[str]) -> None:
        source = files("glade.report").joinpath("page.html").read_text()
        html = jinja2.Template(source, autoescape=True).render(title=self.title, blocks=self._blocks)
        with atomic_write(path) as file:
            file.write(html.encode())


def literal(text: str) -> str:
    """Text that Matplotlib will not read as a formula."""
    return text.replace("$", r"\$")
