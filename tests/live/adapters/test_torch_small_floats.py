"""Every bit pattern of each small float, against torch's and ml_dtypes' own conversions."""

import numpy as np
import pytest

from memdig._values.small_floats import BITS_DTYPES, to_float32


def every_pattern(name):
    return np.arange(np.iinfo(BITS_DTYPES[name]).max + 1).astype(BITS_DTYPES[name])


def check_same(found, expected):
    assert found.dtype == np.float32
    np.testing.assert_array_equal(found, expected)
    assert (np.signbit(found) == np.signbit(expected))[~np.isnan(expected)].all()


@pytest.mark.parametrize("name", sorted(BITS_DTYPES.keys() - {"float8_e4m3b11fnuz"}))
def test_values_are_torchs(name):
    torch, bits = pytest.importorskip("torch"), every_pattern(name)
    expected = torch.from_numpy(bits).view(getattr(torch, name)).float().numpy()
    check_same(to_float32(bits, name), expected)
    check_same(to_float32(bits.astype(bits.dtype.newbyteorder()), name), expected)


@pytest.mark.parametrize("name", BITS_DTYPES)
def test_values_are_ml_dtypes(name):
    dtype, bits = getattr(pytest.importorskip("ml_dtypes"), name), every_pattern(name)
    with np.errstate(invalid="ignore"):
        check_same(to_float32(bits, name), bits.view(dtype).astype(np.float32))
