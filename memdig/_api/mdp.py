"""Drop-ins for the size helpers of the MDP toolkit, for any object."""

from typing import Any

from numpy.typing import NDArray

from .._base.errors import InputError
from .._live.report.measure import live_arrays
from .._live.report.other_sizes import pickle_length
from .._live.walk.scope import Scope
from .._model.units import format_size
from .._render.text.terminal import printable
from .._runtime.ndarrays import nbytes_of
from .compare import pickle_hazard
from .objects import graph_of


def dig_node(x: object) -> tuple[dict[str, tuple[int, NDArray[Any]]], str]:
    """Every array in `x` and its classes, as `{name: (nbytes, array)}` and as a listing.

    Args:
        x: Any object.

    Example:
        >>> import memdig, numpy as np
        >>> arrays, listing = memdig.dig_node({"mean": np.zeros(4)})
        >>> print(listing)
        ['mean']: 32 bytes
        Total 1 arrays (32 bytes)
    """
    arrays = live_arrays(graph_of(x, Scope(class_attrs=True)))
    found = {path.removeprefix("."): (nbytes_of(array), array) for path, array in arrays.items()}
    rows = [(f"{printable(name)}:", f"{found[name][0]} bytes") for name in sorted(found)]
    name_width, size_width = (max((len(row[at]) for row in rows), default=0) for at in (0, 1))
    lines = [f"{name:<{name_width}} {size:>{size_width}}" for name, size in rows]
    lines.append(f"Total {len(found)} arrays ({sum(size for size, _ in found.values())} bytes)")
    return found, "\n".join(lines)


def get_node_size(x: object) -> int:
    """The length of the protocol-2 pickle of `x`. Pickling runs the object's own code.

    Args:
        x: Any object that can be pickled.

    Example:
        >>> import memdig
        >>> memdig.get_node_size("x" * 1000)
        1010
    """
    if hazard := pickle_hazard(graph_of(x, Scope())):
        raise InputError(f"cannot pickle this object: {hazard}")
    try:
        return pickle_length(x, protocol=2)
    except MemoryError:
        raise
    except Exception as error:
        raise InputError(f"cannot pickle this object: {type(error).__name__}: {error}") from error


def get_node_size_str(x: object, si_units: bool = False) -> str:
    """`get_node_size(x)` as text, such as "1.5 KiB".

    Args:
        x: Any object that can be pickled.
        si_units: Use kB and MB, rather than KiB and MiB.

    Example:
        >>> import memdig
        >>> memdig.get_node_size_str("x" * 5000, si_units=True)
        '5.0 kB'
    """
    return format_size(get_node_size(x), si=si_units)
