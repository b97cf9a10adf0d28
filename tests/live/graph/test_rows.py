"""A report's rows cannot be changed through the columns that they are kept in."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest

import memdig

RELEASED = Path(__file__).parents[2] / "saved" / "released" / "dug.pickle"


def dug():
    shared = np.arange(100.0)
    return memdig.dig({"a": shared, "b": shared, "c": [np.ones((2, 3))]}, analyze=True)


@pytest.mark.parametrize(
    "make",
    [
        dug,
        lambda: copy.deepcopy(dug()),
        lambda: pickle.loads(pickle.dumps(dug())),
        lambda: pickle.loads(RELEASED.read_bytes()),
    ],
)
def test_no_column_can_be_written_to(make):
    rows = make().arrays
    for column in (*vars(rows).values(), *vars(rows.paths).values(), rows.paths.parents):
        with pytest.raises(TypeError):
            column[0] = 0
    for name in vars(rows):
        with pytest.raises(AttributeError):
            setattr(rows, name, None)
    assert rows == make().arrays
