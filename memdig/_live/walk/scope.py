"""The settings of a walk: what it takes in, and where it stops."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..._runtime.cpython import classes
from .type_table import TypeFacts

# These belong to the program, not to any object that refers to them.
PROGRAM_TYPES = frozenset(
    {
        "cython_function_or_method",
        "NoneType",
        "NotImplementedType",
        "bool",
        "classmethod_descriptor",
        "code",
        "ctypes.CDLL",
        "ellipsis",
        "enum.Enum",
        "getset_descriptor",
        "logging.Logger",
        "member_descriptor",
        "method_descriptor",
        "module",
        "type",
        "typing._SpecialForm",  # such as `Literal`, which caches every hint made with it
        "wrapper_descriptor",
    }
)
# A walk of the whole program stops only at these, which take no memory from the heap.
CONSTANT_TYPES = frozenset({"NoneType", "NotImplementedType", "bool", "ellipsis"})


@dataclass(frozen=True, kw_only=True)
class Scope:
    """The walk stops at instances of the types named in `stops_at`, and of their subclasses."""

    stops_at: frozenset[str] = PROGRAM_TYPES
    # Functions lead to their code and globals, and globals are walked like any dict.
    is_whole_program: bool = False
    # In a whole program, how many of the roots, which come first, are the user's own.
    users_roots: int = 0
    class_attrs: bool = False
    native: bool = False
    exclude_types: tuple[type, ...] = ()
    exclude_objects: Sequence[object] = ()

    @classmethod
    def whole_program(
        cls, *, users_roots: int = 0, exclude_objects: Sequence[object] = ()
    ) -> "Scope":
        return cls(
            stops_at=CONSTANT_TYPES,
            is_whole_program=True,
            users_roots=users_roots,
            exclude_objects=exclude_objects,
        )

    def stops_at_type(self, facts: TypeFacts) -> bool:
        return not self.stops_at.isdisjoint(facts.lineage)

    def excludes(self, cls: type) -> bool:
        try:
            return bool(self.exclude_types) and issubclass(cls, self.exclude_types)
        except TypeError:  # an abstract base class met a class that cannot be hashed
            return any(classes.inherits(cls, base) for base in self.exclude_types)
