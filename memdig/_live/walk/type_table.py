"""The types that one walk met, by number, and what is known about each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .. import adapters
from ..adapters.contents import Contents
from ..kernels.codes import DESCRIBED


@dataclass(frozen=True, kw_only=True)
class TypeFacts:
    """It holds no reference to a class that a user made, so that caching keeps none alive."""

    name: str
    mode: int = 0
    fixed_bytes: int = 0
    measure: Callable[[Any], int] | None = None
    describe: adapters.Describe | None = None
    # With FIELDS in the mode: the step to each field, in the order of an instance's last edges.
    field_steps: tuple[str, ...] = ()
    # The names of the class and its bases.
    lineage: tuple[str, ...] = ()
    is_users_class: bool = False
    # It or a base is written in Python, in an installed library.
    is_from_library: bool = False
    # It cannot be found by its name, as when a function made it.
    is_unpublished: bool = False
    has_dict: bool = False
    may_hide_memory: bool = False

    def own_bytes(self, obj: object) -> int:
        return self.fixed_bytes + (self.measure(obj) if self.measure else 0)


class TypeTable:
    def __init__(self) -> None:
        self.classes: list[type] = [object]
        self.facts = [TypeFacts(name="")]
        self.class_data: dict[int, dict[str, object]] = {}
        self._numbers: dict[int, int] = {}
        self._made_up: dict[str, int] = {}

    def number(self, cls: type, facts: TypeFacts) -> int:
        self.classes.append(cls)
        self.facts.append(facts)
        return len(self.facts) - 1

    def number_once(self, cls: type, facts: TypeFacts) -> int:
        if id(cls) not in self._numbers:
            self._numbers[id(cls)] = self.number(cls, facts)
        return self._numbers[id(cls)]

    def number_made_up(self, name: str) -> int:
        """A type number for nodes that are not Python objects, such as buffers and columns."""
        if name not in self._made_up:
            self._made_up[name] = self.number(Contents, TypeFacts(name=name, mode=DESCRIBED))
        return self._made_up[name]

    def number_of(self, exactly: type) -> int:
        """The number of this very type, or -1 if the walk has not met it."""
        return self._numbers.get(id(exactly), -1)

    def numbers_of(self, *bases: type) -> list[int]:
        """The types met that are one of these or a subclass."""
        return [
            number
            for number, cls in enumerate(self.classes)
            if issubclass(cls, bases) and self.facts[number].name
        ]
