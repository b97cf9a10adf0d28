"""Programs written against a release keep working. Lines may be added to public-interface.txt;
one that changes or goes is a break, unless it only gains an optional argument."""

import dataclasses
import inspect
import pkgutil
from pathlib import Path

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
        fields = dataclasses.fields(thing)
        assert thing.__dataclass_params__.frozen and all(field.kw_only for field in fields), name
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


def test_the_public_names_and_signatures_are_those_pinned():
    assert interface() == PINNED.read_text().splitlines()


def test_every_other_module_is_private():
    names = [module.name for module in pkgutil.iter_modules(memdig.__path__)]
    assert [name for name in names if not name.startswith("_")] == ["testing"]
