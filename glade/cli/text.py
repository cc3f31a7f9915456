"""Values as text for people."""

import numbers
from typing import Any


def printable(text: str) -> str:
    """Text with its control characters spelt out, so that data cannot command the terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def show(value: Any) -> str:
    """One cell or line: seven significant digits, and the first few items of a long list."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if value is None:
        return "null"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, numbers.Integral):
        return str(value)
    if isinstance(value, float):
        return f"{value:.0f}" if 1e7 <= abs(value) < 1e15 else f"{value:.7g}"
    if isinstance(value, list | tuple):
        rest = [f"... {len(value)} in all"] if len(value) > 12 else []
        items = [f"({show(item)})" if isinstance(item, dict) else show(item) for item in value[:12]]
        return f"[{', '.join([*items, *rest])}]"
    if isinstance(value, dict):
        return ", ".join(f"{show(key)}: {show(item)}" for key, item in value.items())
    return printable(str(value))


def size(nbytes: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if nbytes < 999.5:
            return f"{nbytes:.3g} {unit}"
        nbytes /= 1000
    return f"{nbytes:.3g} TB"
