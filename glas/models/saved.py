"""Strings in a model file, which holds no pickles, and a check on the arrays read back."""

from collections.abc import Mapping, Sequence

import numpy as np

import glade


def text_arrays(name: str, texts: Sequence[str]) -> dict[str, np.ndarray]:
    packed = glade.Dictionary.of(texts)
    return {f"{name}_offsets": packed.offsets, f"{name}_utf8": packed.utf8}


def texts_from(arrays: Mapping[str, np.ndarray], name: str) -> Sequence[str]:
    unchecked = glade.Dictionary(arrays[f"{name}_offsets"], arrays[f"{name}_utf8"])
    return glade.Dictionary.of(list(unchecked))  # decoding it proves the offsets and the UTF-8 sound


def check_shapes(arrays: Mapping[str, np.ndarray], **shapes: tuple[int, ...]) -> None:
    for name, shape in shapes.items():
        if arrays[name].shape != shape:
            raise ValueError(f"{name} has shape {arrays[name].shape}, not {shape}")
