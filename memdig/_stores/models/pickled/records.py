"""What stands for the objects in a pickle. Numbers, short strings and short tuples stay as such."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..parts import Extent

PERSISTENT_ID = "<persistent id>"
_CLASS_MAKERS = ("._make_skeleton_class", "._make_skeleton_enum", "._dill._create_type")


@dataclass(frozen=True, slots=True)
class Named:
    """A class or function that the file names. It is never looked up."""

    name: str


@dataclass(slots=True, eq=False, repr=False)
class Pickled:
    """A container, or the recipe for an object: call `name` with `args`, fill it, set its state.

    `size` is the bytes of the pickle that it takes itself, and `sizes` is how many of them belong
    to each of its `items`. `holder` is the first object that it was put into.
    """

    name: str
    cls: "Pickled | None" = None  # its class, if that was saved whole
    args: Any = ()
    keys: Sequence[Any] = ()
    items: Sequence[Any] = ()
    sizes: Sequence[int] = ()
    state: Any = None
    size: int = 0
    holder: "Pickled | None" = None
    height: int = 0  # how deep the objects that were first put into it are nested
    is_visited: bool = False
    meaning: Any = None  # its dtype, array or storage, once that is worked out


@dataclass(slots=True, eq=False, repr=False, kw_only=True)
class Blob:
    """A long string or run of bytes, of which only the `head` was read."""

    name: str
    start: int
    length: int
    head: bytes
    is_text: bool = False
    holder: Pickled | None = None
    extent: Extent | None = None


def is_object(value: Any) -> bool:
    """Whether a value can be a part of its own. A dtype is only ever a description."""
    return type(value) is Blob or (type(value) is Pickled and value.name != "numpy.dtype")


def type_name(value: Any) -> str:
    if type(value) is Named:
        return "type"
    return value.name if type(value) is Pickled else type(value).__name__


def is_a(value: Any, *names: str) -> bool:
    return type(value) is Pickled and value.name in names


def items_of(value: Any) -> Sequence[Any]:
    """The items of a tuple or list. Raises TypeError for anything else."""
    if type(value) is tuple:
        return value
    if is_a(value, "tuple", "list"):
        items: Sequence[Any] = value.items
        return items
    if is_a(value, "torch.Size"):
        return items_of(*items_of(value.args))
    raise TypeError("a tuple or list is missing")


def entries_of(value: Any) -> dict[str, Any]:
    """What a dict has under its string keys, or nothing if the value is no dict."""
    if type(value) is not Pickled:
        return {}
    pairs = zip(value.keys, value.items, strict=False)
    return {key: item for key, item in pairs if type(key) is str}


def is_saved_class(value: Any) -> bool:
    """Whether it is a class that cloudpickle or dill saved whole, and not by name."""
    return type(value) is Pickled and value.name.endswith(_CLASS_MAKERS)


def name_of(value: Any) -> str:
    """The name of a class, also of one that was saved whole."""
    if type(value) is Named:
        return value.name
    if type(value) is not Pickled:
        raise TypeError("a class or function is missing")
    if value.name == PERSISTENT_ID:  # torch's legacy format saves a module's source with its class
        return name_of(items_of(value.state)[1])
    if is_saved_class(value):
        return next((arg for arg in items_of(value.args)[:2] if type(arg) is str), value.name)
    return value.name


def made_class(name: str, args: Sequence[Any]) -> str:
    """The class of what a call makes. A helper such as `_reconstructor` takes that first."""
    function = name.rpartition(".")[2]
    if function.startswith(("_", "new")) and not function.startswith("_make_"):
        first = next(iter(args), None)
        if type(first) is Named and first.name.rpartition(".")[2].lstrip("_")[:1].isupper():
            return first.name
    return name
