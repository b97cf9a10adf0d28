"""Where the paths of a process start: its modules and its threads."""

import os
import sys
import threading
from collections import Counter
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from traceback import walk_tb
from types import FrameType, ModuleType
from typing import Any, cast

from ..._model.process import EXCEPTION
from ..._runtime.cpython import classes
from ..._runtime.cpython.frames import callers, has_finished
from ..._runtime.cpython.published import module_dict
from ..._runtime.thread_traps import thread_ident
from ..adapters.contents import Contents
from .ipython import running_shell

Named = list[tuple[str, object]]

# The name of an extra root that lists objects and modules which are memdig's, not the program's.
OWN = "<memdig>"

_PACKAGE = __name__.partition(".")[0]
_INSTALLED = ("site-packages", "dist-packages")
_STANDARD_LIBRARY = os.path.dirname(threading.__file__) + os.sep
_HERE = os.path.dirname(__file__) + os.sep
_traceback_of = vars(BaseException)["__traceback__"].__get__
_NO_BRACKETS = str.maketrans("", "", "<>")


@dataclass
class Roots:
    """Each root with its step. `own` is what memdig itself holds, which no report includes."""

    users: Named = field(default_factory=list)
    threads: Named = field(default_factory=list)
    libraries: Named = field(default_factory=list)
    own: list[object] = field(default_factory=list)


def find_roots(extra: Mapping[str, object]) -> Roots:
    """`extra` has further roots of the user's. One that is named like a module takes its place."""
    own = list(cast(list[object], extra.get(OWN, [])))
    extra = {name: root for name, root in extra.items() if name != OWN}
    roots, own_ids = Roots(users=list(extra.items()), own=own), set(map(id, own))
    modules = _modules(set(map(id, extra.values())))
    for name, module in modules:
        if id(module) in own_ids:
            continue
        if name in extra:
            roots.libraries.append((f"<module {name}>", module))
        elif is_own(name):
            roots.own.append(module)
        else:
            is_users = is_users_code(module_dict(module) or {})
            (roots.users if is_users else roots.libraries).append((name, module))
    if (shell := running_shell()) is not None:
        roots.libraries.append(("get_ipython()", shell))
    rooted = [
        module for _, module in [*modules, *extra.items()] if classes.is_a(module, ModuleType)
    ]
    namespaces = {id(module_dict(module)) for module in rooted}
    # threading.enumerate() takes a lock, which a paused thread may hold.
    names = {ident: thread.name for ident, thread in vars(threading)["_active"].copy().items()}
    steps = _Steps()
    stacks = _stacks()
    if classes.is_a(error := extra.get(EXCEPTION), BaseException):
        # The calls that it ended keep the paths that they had while they ran.
        ended = [frame for frame, _ in walk_tb(_traceback_of(error)) if has_finished(frame)]
        stacks[thread_ident()][:0] = reversed(list(dict.fromkeys(ended)))
    for ident, stack in sorted(stacks.items(), key=lambda pair: names.get(pair[0], "")):
        thread = _thread(stack, namespaces, roots.own)
        roots.threads.append((steps.make("thread", names.get(ident, "unnamed")), thread))
    return roots


def is_own(dotted_name: object) -> bool:
    return type(dotted_name) is str and dotted_name.partition(".")[0] == _PACKAGE


def module_name(module: object) -> str:
    name = (module_dict(module) or {}).get("__name__")
    return name if type(name) is str else ""


def angle_step(text: str) -> str:
    return f"<{text.translate(_NO_BRACKETS)}>"


def _modules(taken: set[int]) -> Named:
    """Each module once, under its own name if it has several.

    They stay in the order that their imports ended, which puts a module that defines something
    before those that import it, and is not upset by later imports.
    """
    found: dict[int, tuple[str, object]] = {}
    for name, module in sys.modules.copy().items():
        is_root = type(name) is str and classes.is_a(module, ModuleType) and id(module) not in taken
        if is_root and (id(module) not in found or module_name(module) == name):
            found[id(module)] = name, module
    return list(found.values())


def is_users_code(namespace: Any) -> bool:
    """Whether code with these globals is neither Python's own nor installed."""
    file, name = dict.get(namespace, "__file__"), dict.get(namespace, "__name__")
    if type(file) is not str:
        return type(name) is str and name == "__main__"
    if any(folder in file for folder in _INSTALLED) or file.startswith(_STANDARD_LIBRARY):
        return False
    # Some of Python's extension modules are beside its library, and torch makes up file names.
    is_standard = type(name) is str and name in sys.stdlib_module_names and file[-3:] != ".py"
    return not is_standard and (os.path.isabs(file) or os.path.exists(file))


class _Steps:
    """Steps such as `<frame train>`, numbered from the second of a name on."""

    def __init__(self) -> None:
        self._seen: Counter[str] = Counter()

    def make(self, kind: str, name: str) -> str:
        self._seen[name] += 1
        number = f" #{self._seen[name]}" if self._seen[name] > 1 else ""
        return angle_step(f"{kind} {name}{number}")


def _thread(stack: list[FrameType], namespaces: Container[int], own: list[object]) -> Contents:
    users: Named = []
    libraries: Named = []
    steps = _Steps()
    for frame in reversed(stack):
        if is_own(dict.get(frame.f_globals, "__name__")):
            own.append(frame)
            continue
        step = steps.make("frame", frame.f_code.co_name)
        named = users if is_users_code(frame.f_globals) else libraries
        named.append((step, frame))
        if id(frame.f_globals) not in namespaces:
            named.append((f"{step}.f_globals", frame.f_globals))
    return Contents(type="thread", children=users, internals=libraries)


def _stacks() -> dict[int, list[FrameType]]:
    """But for the walk's own frames. One that held itself would keep the walk alive as garbage."""
    return {
        ident: [each for each in callers(top) if not each.f_code.co_filename.startswith(_HERE)]
        for ident, top in sys._current_frames().items()
    }
