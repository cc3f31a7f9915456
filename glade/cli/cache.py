"""`glade cache`."""

from collections import defaultdict

from glade.cache import cache_root, clear_cache, list_cache
from glade.cli.terminal import aligned
from glade.cli.text import show, size


def show_cache(clear: bool) -> None:
    if clear:
        print(f"removed {size(sum(entry.nbytes for entry in clear_cache()))}")
    sections = defaultdict(list)
    for entry in list_cache():
        sections[entry.section].append(entry)
    rows = []
    for name, entries in sorted(sections.items()):
        rows.append([name, size(sum(entry.nbytes for entry in entries)), f"{len(entries):,} entries"])
        rows += [["", size(entry.nbytes), show(entry.source)] for entry in entries if entry.source]
    print(f"{cache_root()}\n{aligned(rows or [['empty']], indent=2)}")
