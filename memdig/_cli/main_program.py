"""Running a script or a module as `python` would, but in this process."""

import builtins
import importlib.machinery
import os
import pkgutil
import runpy
import signal
import sys
import types
from collections.abc import Callable, Sequence
from functools import partial

from .._base.files import file_error, file_name

Program = Callable[[], object]


def as_script(script: str, arguments: Sequence[str]) -> Program:
    """A source file, or a folder or zip file with a `__main__.py`."""
    path = os.path.abspath(name := file_name(script))
    if pkgutil.get_importer(path) is not None:
        _become_main([name, *arguments], path)
        return partial(_run_module, "__main__", alter_argv=False)
    try:
        with open(path, "rb") as stream:
            source = stream.read()
    except OSError as cause:
        raise file_error("run", name, cause) from cause
    main = _become_main([name, *arguments], os.path.dirname(os.path.realpath(path)))
    loader = importlib.machinery.SourceFileLoader("__main__", path)
    vars(main).update(__file__=path, __cached__=None, __loader__=loader)
    return lambda: exec(compile(source, path, "exec", dont_inherit=True), vars(main))


def as_module(name: str, arguments: Sequence[str]) -> Program:
    _become_main(["-m", *arguments], os.getcwd())
    return partial(_run_module, name, alter_argv=True)


def _run_module(name: str, *, alter_argv: bool) -> None:
    # What `python -m` calls. The public functions discard the module, and so what is to be seen.
    runpy._run_module_as_main(name, alter_argv)  # type: ignore[attr-defined]


def _become_main(argv: list[str], folder: str) -> types.ModuleType:
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    sys.argv = argv
    if not sys.flags.safe_path:
        sys.path[0] = folder
    return main


def run(program: Program) -> tuple[int, BaseException | None]:
    """The exit status, and any exception, whose frames hold what the program was working on."""
    try:
        program()
    except BaseException as error:
        trace = error.__traceback__
        while trace is not None and trace.tb_frame.f_globals is globals():
            trace = trace.tb_next
        return _status_after(error.with_traceback(trace)), error
    return 0, None


def _status_after(error: BaseException) -> int:
    """It also prints what Python would."""
    if not isinstance(error, SystemExit):
        sys.excepthook(type(error), error, error.__traceback__)
        return 128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1
    if error.code is None or isinstance(error.code, int):
        return error.code or 0
    print(error.code, file=sys.stderr)
    return 1
