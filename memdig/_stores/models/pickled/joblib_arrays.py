"""How joblib lays out an array: a wrapper in the pickle, and then the data."""

import math

from ...._base.errors import InputError
from ..parts import checked_counts
from ..streams import Cursor
from .numpy_dtypes import dtype_of
from .records import Pickled, entries_of, items_of

_MODULES = ("joblib.numpy_pickle", "sklearn.externals.joblib.numpy_pickle")
_IN_OTHER_FILES = {f"{module}.NDArrayWrapper" for module in _MODULES}
WRAPPERS = {f"{module}.NumpyArrayWrapper" for module in _MODULES} | _IN_OTHER_FILES


def data_length(wrapper: Pickled, cursor: Cursor) -> int | None:
    """Move to the array's data and return its length, or None if a pickle of objects follows."""
    if wrapper.name in _IN_OTHER_FILES:
        raise InputError("it is from a joblib before 0.10, which kept arrays in other files")
    state = entries_of(wrapper.state)
    dtype = dtype_of(state["dtype"])
    if dtype.has_objects:
        return None
    if state.get("numpy_array_alignment_bytes") is not None:
        cursor.skip(cursor.read(1)[0])
    return math.prod(checked_counts(items_of(state["shape"]))) * dtype.itemsize
