"""A look finds what a handle holds."""

from collections import deque

import numpy as np
import pytest
from helpers import MB, Box, codes

import memdig

rpds = pytest.importorskip("rpds")
pytestmark = pytest.mark.linux


def with_its_dict(obj):
    vars(obj)
    return obj


HOLDERS = {
    "instance": lambda data: Box(number=1, data=data),
    "instance with a dict": lambda data: with_its_dict(Box(number=1, data=data)),
    "dict of an instance": lambda data: vars(Box(number=1, data=data)),
    "tuple": lambda data: (1, data),
    "list": lambda data: [1, 2, data],
    "dict": lambda data: {1: 2, 3: data},
    "dict of names": lambda data: {"a": 1, "b": data},
    "deque": lambda data: deque([data]),
    "view": lambda data: data[:2],
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_an_array_in_an_object_that_a_handle_hides_is_flagged(holder):
    """Newer releases of rpds have the collector's flag, and still show it nothing."""
    handle = rpds.List([HOLDERS[holder](np.ones(MB))])
    assert codes(memdig.dig(handle)) == ["unmeasured"]
