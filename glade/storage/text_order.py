"""Sorting a dictionary's words by code point, which is also the order of their UTF-8 bytes."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from .dictionary import Dictionary

_FEW_WORDS, _DEEPEST_BYTE = 1 << 12, 64


def sorted_codes(dictionary: "Dictionary") -> np.ndarray:
    """Integers sort many times faster than strings, so words that still tie are sorted by a few more bytes.

    Each integer holds the run of ties that a word is in, those bytes, and where the word came from.
    """
    import pyarrow.compute as pc

    order = np.arange(len(dictionary))
    tied, runs, depth = order.copy(), np.zeros(len(order), np.uint64), 0
    padded = np.append(dictionary.utf8, np.zeros(8, np.uint8))
    eight_bytes_at = np.ndarray(len(padded) - 7, ">u8", padded, strides=1)
    while len(tied) > _FEW_WORDS and depth < _DEEPEST_BYTE:
        place_bits = len(tied).bit_length()
        taken = (64 - place_bits - int(runs[-1]).bit_length()) // 8
        if not taken:
            break
        codes = order[tied]
        stops = dictionary.offsets[codes + 1]
        starts = np.minimum(dictionary.offsets[codes] + depth, stops)
        masks = np.array([256**taken - 256 ** (taken - left) for left in range(taken + 1)], np.uint64)
        keys = eight_bytes_at[starts] >> 64 - 8 * taken & masks.take(stops - starts, mode="clip")
        keys = (runs << 8 * taken | keys) << place_bits | np.arange(len(tied), dtype=np.uint64)
        keys.sort()
        order[tied] = codes[(keys & (1 << place_bits) - 1).view(np.int64)]
        keys >>= place_bits
        is_first = np.concatenate(([True], keys[1:] != keys[:-1], [True]))
        still = ~(is_first[:-1] & is_first[1:])
        tied, runs, depth = tied[still], is_first[:-1][still].cumsum(dtype=np.uint64), depth + taken
    codes = order[tied]
    order[tied] = codes[pc.sort_indices(dictionary.to_arrow().take(codes)).to_numpy()]
    return order
