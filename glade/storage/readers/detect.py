"""Which files a source names, and which reader they need."""

import glob
import importlib
import os
import re
from pathlib import Path
from typing import Any

from ...errors import InputError
from ..options import ReadOptions
from .base import COMPRESSED, Reader, open_bytes, open_text

_READERS = {
    "csv": "CsvReader",
    "parquet": "ParquetReader",
    "libsvm": "LibsvmReader",
    "conll": "ConllReader",
    "npy": "NpyReader",
}
_ENDINGS = {".csv": "csv", ".tsv": "csv", ".libsvm": "libsvm", ".svm": "libsvm", ".conll": "conll"}
_SIGNATURES = {b"PAR1": "parquet", b"\x93NUMPY": "npy"}
_UNSUPPORTED = (
    ".xls",
    ".xlsx",
    ".ods",
    ".json",
    ".jsonl",
    ".zip",
    ".npz",
    ".pkl",
    ".feather",
    ".arrow",
    ".orc",
)
_LIBSVM_LINE = re.compile(r"\s*(?:[^\s:]+\s+)?(?:qid:\S+\s+)?-?\d+:[^\s:,;]+(?:\s+[^\s:]+:|\s*$)")
_HEAD_CHARACTERS = 1 << 16


def find_files(source: Any) -> list[Path]:
    """The files of a path, glob or folder in the order of their names, or of a list of those in its order."""
    if not isinstance(source, str | os.PathLike):
        return [file for item in source for file in find_files(item)]
    path = Path(source).expanduser()
    matches = [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    if path.is_dir():
        # Spark and the like leave markers such as _SUCCESS beside their output.
        matches = sorted(file for file in path.iterdir() if not file.name.startswith((".", "_")))
        if any(file.is_dir() or file.suffix == ".bin" for file in matches):
            raise InputError(
                f"{path} is neither a table nor a folder of data files; name the files by a glob"
            )
    files = [file for file in matches if file.is_file()]
    if not files:
        if path.exists():
            raise InputError(
                f"{path} holds no data files" if path.is_dir() else f"{path} is not a regular file"
            )
        raise InputError(f"no file matches {path}" if glob.has_magic(str(path)) else f"{path} does not exist")
    for file in files:
        if not os.access(file, os.R_OK):
            raise InputError(f"{file} cannot be read: permission denied")
    return files


def reader_for(files: list[Path], options: ReadOptions) -> Reader:
    name = options.format or _format_of(files[0], options)
    return getattr(importlib.import_module(f".{name}", __package__), _READERS[name])(files, options)


def _format_of(file: Path, options: ReadOptions) -> str:
    ending = (file.with_suffix("") if file.suffix.lower() in COMPRESSED else file).suffix.lower()
    if ending in _UNSUPPORTED:
        raise InputError(f"{file}: {ending} files are not supported; save the data as CSV or Parquet")
    with open_bytes(file) as stream:
        start = stream.read(8)
    if not start:
        raise InputError(f"{file} is empty")
    for signature, name in _SIGNATURES.items():
        if start.startswith(signature) or ending == f".{name}":
            return name
    if ending in _ENDINGS:
        return _ENDINGS[ending]
    if options.like and set(options.like.values()) == {"sequence"}:
        return "conll"
    with open_text(file, options.encoding) as text:
        head = text.read(_HEAD_CHARACTERS)
    whole_lines = head.strip().split("\n")[: -1 if len(head) == _HEAD_CHARACTERS else None]
    return "csv" if options.delimiter else _format_of_lines(whole_lines or [head])


def _format_of_lines(lines: list[str]) -> str:
    filled = [content for line in lines if (content := line.partition("#")[0].strip())]
    with_pairs = sum(bool(_LIBSVM_LINE.match(line)) for line in filled)
    bare_labels = sum(bool(re.fullmatch(r"[-+.\deE]+(\s+qid:\S+)?", line)) for line in filled)
    if with_pairs and 2 * (with_pairs + bare_labels) > len(filled):
        return "libsvm"
    # CoNLL has as many words on each line, and blank lines between sentences.
    widths = [len(line.split()) for line in lines if line.strip()]
    usual = max(set(widths), key=widths.count, default=0)
    is_delimited = any(all(mark in line for line in lines if line.strip()) for mark in ",;")
    if usual > 1 and widths.count(usual) > 0.8 * len(widths) and not is_delimited:
        has_gaps = len(widths) < len(lines)
        if has_gaps or not any("\t" in line or re.search(r"(^| )[-.\d]+$", line) for line in lines):
            return "conll"
    return "csv"
