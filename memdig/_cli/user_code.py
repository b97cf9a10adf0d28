"""Running a script or importing a module, to get an object from it."""

import contextlib
import importlib
import os
import sys
import traceback
import types
from collections.abc import Iterator

from .._base.errors import InputError


def _is_script(home: str) -> bool:
    return home.endswith(".py") or os.sep in home or "/" in home


@contextlib.contextmanager
def own_imports(home: str | None) -> Iterator[None]:
    """Let a target import from its own folder and the current one, as Python would.

    Afterwards its local modules are forgotten. Otherwise a diff of `old/train.py` with
    `new/train.py` would build both from the modules in `old/`.
    """
    folders = [os.getcwd()]
    if home is not None and _is_script(home):
        folders.insert(0, os.path.dirname(os.path.realpath(home)))
    modules, path, argv = set(sys.modules), sys.path.copy(), sys.argv
    sys.path[:0] = folders
    sys.argv = [home or "memdig"]  # a script may parse its command line
    importlib.invalidate_caches()
    try:
        yield
    finally:
        added = set(sys.path).difference(path)
        _forget(set(sys.modules) - modules, {*folders, *map(os.path.abspath, added)})
        sys.path[:], sys.argv = path, argv
        with contextlib.suppress(OSError):
            os.chdir(folders[-1])


def _forget(names: set[str], folders: set[str]) -> None:
    def is_local(name: str) -> bool:
        found = getattr(sys.modules[name], "__dict__", {})
        places = [*(found.get("__path__") or [found.get("__file__") or ""])]
        return any(os.path.dirname(place) in folders for place in places)

    local = {name for name in names if "." not in name and is_local(name)}
    for name in names:
        if name.partition(".")[0] in local:
            del sys.modules[name]


@contextlib.contextmanager
def failures_of(action: str) -> Iterator[None]:
    """Make one line of whatever users' code raises. An exit must not become memdig's own."""
    try:
        yield
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        problem = traceback.format_exception_only(error)[-1].strip()
        if isinstance(error, SystemExit):
            problem = f"it called sys.exit({error.code!r})"
        raise InputError(f"{action} failed: {problem}{_place_of(error)}") from error


def _place_of(error: BaseException) -> str:
    """The innermost line in the user's own files."""
    if isinstance(error, SyntaxError):
        return f" ({error.filename}, line {error.lineno})"
    libraries = (os.path.dirname(os.__file__), os.path.dirname(os.path.dirname(__file__)), "<")
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if not frame.filename.startswith(libraries) and "site-packages" not in frame.filename:
            return f" ({frame.filename}, line {frame.lineno})"
    return ""


def named_object(home: str, name: str, *, call: bool) -> object:
    found: object = _run_script(home) if _is_script(home) else _import(home)
    for step in name.split("."):
        with failures_of(f"getting {name} from {home}"):
            found = getattr(found, step)
    if call:
        if not callable(found):
            raise InputError(f"{home}:{name} cannot be called; leave out the ()")
        with failures_of(f"calling {home}:{name}()"):
            found = found()
    if found is None:
        raise InputError(f"{home}:{name}{'() returned' if call else ' is'} None")
    return found


def _import(name: str) -> types.ModuleType:
    with failures_of(f"importing {name}"):
        return importlib.import_module(name)


def _run_script(path: str) -> types.ModuleType:
    """Run it as a module, so that its `if __name__ == "__main__"` block stays off."""
    if not os.path.isfile(path):
        raise InputError(f"{path}: no such script")
    name = os.path.splitext(os.path.basename(path))[0].replace(".", "_")
    while name in sys.modules:
        name += "_"
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = os.path.realpath(path)
    with failures_of(f"running {path}"):
        with open(path, "rb") as script:
            code = compile(script.read(), path, "exec", dont_inherit=True)
        exec(code, vars(module))
    return module
