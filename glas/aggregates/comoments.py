"""The compiled loops behind `Covariance`. A tile is [width, rows], and holds NaN for a missing value."""

import numpy as np

import glade

from .reductions import rows_of


@glade.jit(fastmath=True)
def pair_moments(
    xs: np.ndarray, ys: np.ndarray, ranges: np.ndarray, x_origin: float, y_origin: float
) -> tuple[float, float, float, float, float]:
    """The sums of x, y, xx, xy and yy, measured from the origins."""
    sum_x = sum_y = sum_xx = sum_xy = sum_yy = 0.0
    for block in range(len(ranges)):
        for row in rows_of(ranges, block):
            x, y = np.float64(xs[row]) - x_origin, np.float64(ys[row]) - y_origin
            sum_x, sum_y = sum_x + x, sum_y + y
            sum_xx, sum_xy, sum_yy = sum_xx + x * x, sum_xy + x * y, sum_yy + y * y
    return sum_x, sum_y, sum_xx, sum_xy, sum_yy


@glade.jit
def piece_of(ranges: np.ndarray, skip: int, rows: int) -> np.ndarray:
    """The ranges that hold `rows` rows, after the first `skip`."""
    piece, count = np.empty((min(rows, len(ranges)), 2), np.int64), 0
    for block in range(len(ranges)):
        start = min(ranges[block, 0] + skip, ranges[block, 1])
        stop = min(start + rows, ranges[block, 1])
        skip, rows = skip - (start - ranges[block, 0]), rows - (stop - start)
        if stop > start:
            piece[count, 0], piece[count, 1] = start, stop
            count += 1
    return piece[:count]


@glade.jit(fastmath=True)
def copy_deviations(
    values: np.ndarray,
    valid: np.ndarray | None,
    ranges: np.ndarray,
    skip: int,
    origin: float,
    out: np.ndarray,
) -> float:
    total, filled = 0.0, np.uint64(0)
    piece = piece_of(ranges, skip, len(out))
    for block in range(len(piece)):
        start, rows = np.uint64(piece[block, 0]), np.uint64(piece[block, 1] - piece[block, 0])
        for row in range(rows):
            deviation: float = np.float64(values[start + row]) - origin
            if valid is not None:
                deviation = deviation if valid[start + row] else np.nan
            out[filled + row] = deviation
            total += deviation
        filled += rows
    return total


@glade.jit(fastmath=True)
def tile_products(tile: np.ndarray) -> np.ndarray:
    products = np.empty((len(tile), len(tile)))
    for i in range(len(tile)):
        for j in range(i + 1):
            total = 0.0
            for row in range(tile.shape[1]):
                total += tile[i, row] * tile[j, row]
            products[i, j] = products[j, i] = total
    return products


@glade.jit
def include(
    count: float, mean: np.ndarray, products: np.ndarray, sums: np.ndarray, added: np.ndarray
) -> None:
    """Add rows, given their deviations' sums and products about `mean`. They are already in `count`."""
    for i in range(len(mean)):
        mean[i] += sums[i] / count
        for j in range(len(mean)):
            products[i, j] += added[i, j] - sums[i] * sums[j] / count


@glade.jit
def add_to_groups(
    tile: np.ndarray,
    groups: np.ndarray,
    counts: np.ndarray,
    means: np.ndarray,
    products: np.ndarray,
    seen: np.ndarray,
    skipped: np.ndarray,
) -> None:
    deviations = np.empty(len(tile))
    for row in range(tile.shape[1]):
        group, complete = np.uint32(groups[row]), True
        for i in range(len(tile)):
            complete &= tile[i, row] == tile[i, row]
            deviations[i] = tile[i, row] - means[group, i]
        seen[group] += 1
        skipped[group] += not complete
        if complete:
            counts[group] += 1
            share = 1 / counts[group]
            for i in range(len(tile)):
                means[group, i] += deviations[i] * share
                for j in range(len(tile)):
                    products[group, i, j] += deviations[i] * deviations[j] * (1 - share)
