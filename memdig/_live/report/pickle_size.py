"""The length of an object's pickle, without keeping the pickle."""

import mmap
import pickle
from typing import Any

import numpy as np

from ..._runtime import ndarrays
from ..._runtime.cpython import classes

PROTOCOL = 5

_WORTH_A_STAND_IN = 1 << 20
_PICKLE_HOOKS = ("__reduce__", "__reduce_ex__")


class _Sink:
    def __init__(self) -> None:
        self.length = 0

    def write(self, data: Any) -> None:
        self.length += memoryview(data).nbytes


class _Pickler(pickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        """Where numpy would copy an array's data to write it, write as many untouched pages."""
        if not classes.is_a(obj, np.ndarray) or not _would_be_copied(obj):
            return NotImplemented
        values = ndarrays.plain(obj)
        recipe: Any = np.empty(0).__reduce__()
        rebuild, (_, *arguments), _ = recipe
        blank = pickle.PickleBuffer(mmap.mmap(-1, values.nbytes, access=mmap.ACCESS_READ))
        state = (1, values.shape, values.dtype, bool(values.flags.fnc), blank)
        return rebuild, (type(obj), *arguments), state


def _would_be_copied(obj: ndarrays.Array) -> bool:
    cls, values = type(obj), ndarrays.plain(obj)
    if values.nbytes < _WORTH_A_STAND_IN or values.dtype.hasobject:
        return False
    if any(classes.lookup(cls, hook) is not vars(np.ndarray)[hook] for hook in _PICKLE_HOOKS):
        return False
    return cls is not np.ndarray or not values.flags.forc or values.dtype.kind in "mM"


def pickle_length(obj: object, protocol: int = PROTOCOL) -> int:
    """It runs the object's pickling code, and raises whatever that raises."""
    sink = _Sink()
    (_Pickler if protocol >= 5 else pickle.Pickler)(sink, protocol).dump(obj)
    return sink.length


def pickled_state(obj: object) -> dict[Any, Any] | None:
    """The attributes that pickling writes, if the object pickles as attributes."""
    try:
        state = obj.__reduce_ex__(PROTOCOL)[2]
    except Exception:
        return None
    if type(state) is tuple and len(state) == 2 and type(state[1]) is dict:  # with slots
        return {**state[0], **state[1]} if type(state[0]) is dict else state[1]
    return state if type(state) is dict else None
