import numpy as np
import pytest

import glade
from glas import simd


@glade.jit
def functions(x, out):
    for i in range(0, len(x), simd.LANES):
        v = simd.load(x, i)
        simd.store(out, (0, i), simd.exp(v))
        simd.store(out, (1, i), simd.log(v))
        simd.store(out, (2, i), simd.log1p(v))
        simd.store(out, (3, i), simd.select(v > 1, simd.sqrt(abs(v)), 2 - v / 4))
        simd.store(out, (4, i), simd.fma(simd.maximum(v, 0), 2, -simd.minimum(v, 0)))
    for i in range(len(x)):
        out[5, i] = simd.select(x[i] > 0, simd.log1p(x[i]), simd.exp(x[i]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_match_numpy(dtype):
    special = [0, 1, -1, np.inf, -np.inf, np.nan, 1e4, -1e4, 1e-30, -1e-30, 1e30, 0.5, 2, 3, 80, -80]
    x = np.concatenate([special, np.linspace(-80, 80, 800), np.geomspace(1e-12, 10, 800)]).astype(dtype)
    out = np.empty((6, len(x)), dtype)
    functions(x, out)
    x = x.astype(float)
    with np.errstate(all="ignore"):
        expected = [np.exp(x), np.log(x), np.log1p(x), np.where(x > 1, np.sqrt(x), 2 - x / 4)]
        expected += [np.where(x > 0, 2 * x, -x), np.where(x > 0, np.log1p(x), np.exp(x))]
    np.testing.assert_allclose(out, expected, rtol=8 * np.finfo(dtype).eps)


@glade.jit
def across_lanes(x, out):
    x = glade.borrowed(x)
    simd.prefetch(x, 1 << 40)
    a, b = simd.load(x, 0, 8), simd.load_first(x, 8, 3, 8)
    a += simd.splat(np.float32(1), 8)
    simd.store(out, 0, simd.sum_each((a, b, a * b, -b)))
    simd.store_first(out, 4, 2, simd.convert(simd.load_first(x, 1, 5), np.float64))
    return simd.total(a), simd.greatest(b), simd.lane(a, 2)


def test_lanes_are_summed_picked_and_masked():
    out = np.full(8, -1.0)
    assert across_lanes(np.arange(11, dtype=np.float32), out) == (36, 10, 3)
    assert out.tolist() == [36, 27, 56, -27, 1, 2, -1, -1]
