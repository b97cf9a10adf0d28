"""Programs written against a release keep working, so public-interface.txt may only grow.

A function that gains an argument gets a new line, and its older lines stay.
"""

import dataclasses
import inspect
import pkgutil
import re
from contextlib import AbstractContextManager
from pathlib import Path

import pytest

import memdig
import memdig.testing

PINNED = Path(__file__).with_name("public-interface.txt")


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))


def describe(name, thing):
    if inspect.isfunction(thing):
        yield name + signature(thing)
    elif not inspect.isclass(thing):
        yield name
    elif issubclass(thing, Exception):
        bases = [cls.__name__ for cls in thing.__mro__[1:] if issubclass(cls, Exception)]
        yield f"{name} is {', '.join(bases)}"
    else:
        fields = ()
        if not issubclass(thing, AbstractContextManager):  # any other class is a record
            fields = dataclasses.fields(thing)
            assert thing.__dataclass_params__.frozen and all(each.kw_only for each in fields), name
        for member in sorted({*dir(thing), *(field.name for field in fields)}):
            if not member.startswith("_"):
                yield from describe(f"{name}.{member}", getattr(thing, member, None))


def interface():
    return [
        line
        for module in (memdig, memdig.testing)
        for name in sorted(module.__all__)
        for line in describe(f"{module.__name__}.{name}", getattr(module, name))
    ]


def extends(line, older):
    """Whether a signature differs from an older one only by further optional keyword arguments."""
    start = older.removesuffix(")")
    if start == older or not line.startswith(start):
        return False
    separator = "" if start.endswith("(") else ", "
    star = "" if "*" in start else r"\*, "
    optional = r"\w+=[^,]+"
    return bool(re.fullmatch(rf"{separator}{star}{optional}(, {optional})*\)", line[len(start) :]))


def test_every_public_name_and_signature_is_pinned():
    pinned = PINNED.read_text().splitlines()
    assert [line for line in interface() if line not in pinned] == []


def test_everything_pinned_is_still_there():
    lines = interface()
    changed = [older for older in PINNED.read_text().splitlines() if older not in lines]
    assert [older for older in changed if not any(extends(line, older) for line in lines)] == []


@pytest.mark.parametrize(
    ("line", "is_kept"),
    [
        ("f(x, *, y=1, z=None)", True),
        ("f(x, y=1)", False),
        ("f(x, *, y)", False),
        ("f(xs, *, y=1)", False),
        ("f(*, y=1)", False),
    ],
)
def test_only_an_optional_keyword_extends_a_signature(line, is_kept):
    assert extends(line, "f(x)") == is_kept


def test_every_other_module_is_private():
    names = [module.name for module in pkgutil.iter_modules(memdig.__path__)]
    assert [name for name in names if not name.startswith("_")] == ["testing"]
