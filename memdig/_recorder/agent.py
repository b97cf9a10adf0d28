"""All that `memdig run` puts inside a program and its Python workers.

It is not imported. A `sitecustomize` of the run's own gives it a namespace, and calls `install`
while Python starts. It adds no module, thread or open file, and leaves the environment as the user
gave it. It waits for a signal that programs ignore by default, and then starts a reporting copy.

It talks with `channel` through files in the run's private folder. A failure here must never reach
the program, so whatever cannot be read or written is given up.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import Any

EVENTS, JOB, ANSWER, LEAVE = "events", "job", "answer", "leave"
STARTED, ENDING = "started", "ending"
# The job of taking a snapshot in this very process. Any other is a reporting copy's request.
HERE = "here"
FAILED = b"!"
# Set only while Python starts: the user's own PYTHONPATH after a "=", or else empty.
SAVED_PATH = "MEMDIG_PYTHONPATH"

_NAP_SECONDS, _LONGEST_WAIT_SECONDS = 0.001, 600
_RESERVE_BYTES = 4 << 20
_SET_TRACER = 0x59616D61
# What `subprocess` and `multiprocessing` start processes with.
_LAUNCHER = "_posixsubprocess"


def _as_it_is(module: object) -> "Any":
    """Out of reach of the program's mocks and patches, as this namespace's builtins are."""
    vars(copy := type(sys)("copy")).update(vars(module))
    return copy


_os = _as_it_is(sys.modules["os"])
_time = _as_it_is(__import__("time"))  # Python has imported it while it started
_signal: "Any" = sys.modules.get("_signal")
_settings: "dict[str, Any]" = {}
_reporting: "dict[str, Any]" = {}
_reserve: list[bytes] = []


def with_agent(environment: "Mapping[str, str]", folder: str) -> dict[str, str]:
    """The environment in which a Python starts with the agent."""
    own = environment.get("PYTHONPATH")
    path = _os.pathsep.join(filter(None, [folder, own]))
    return {**environment, "PYTHONPATH": path, SAVED_PATH: "" if own is None else f"={own}"}


def install(settings: "dict[str, Any]", load: "Callable[[str], dict[str, Any]]") -> None:
    """`load` runs one of memdig's files in a namespace of its own."""
    _settings.update(settings)
    _reserve.append(bytes(_RESERVE_BYTES))  # never resident; it leaves room after a MemoryError
    if settings["can_copy"]:
        _reporting.update(load("reporting"))
        _signal.signal(_signal.SIGURG, _on_signal)
        _os.register_at_fork(after_in_child=_start)
        _follow_workers()
    elif settings["needs_thread"]:
        __import__("threading")  # it takes the thread that imports it for the main one
        _builtin("_thread").start_new_thread(_keep_serving, ())
    _builtin("atexit").register(_end)  # the first, and so the last to run
    _wrap(sys.modules["os"], "_exit", _before_exit)
    _start()


def _builtin(name: str) -> "Any":
    machinery = sys.modules["_frozen_importlib"]
    if (module := sys.modules.get(name)) is None:
        spec = machinery.BuiltinImporter.find_spec(name)
        spec.loader.exec_module(module := machinery.module_from_spec(spec))
    return module


def _file(kind: str) -> str:
    return f"{_settings['folder']}{_os.sep}{_os.getpid()}.{kind}"


def _is_own(error: Exception) -> bool:
    """False for what one of the program's signal handlers raised meanwhile, as on a timeout."""
    return isinstance(error, MemoryError) or getattr(error, "errno", None) is not None


def _post(*words: object) -> bool:
    try:
        with open(f"{_settings['folder']}{_os.sep}{EVENTS}", "ab", buffering=0) as events:
            events.write(f"{' '.join(map(str, (_os.getpid(), *words)))}\n".encode())
    except Exception as error:
        if not _is_own(error):
            raise
        return False
    return True


def _start() -> None:
    if _reporting:
        try:  # noqa: SIM105
            # Most distributions let only ancestors read a process, which py-spy is not.
            _reporting["_c_function"]("prctl", 2)(_SET_TRACER, _settings["supervisor"])
        except (ImportError, OSError):
            pass
    _post(STARTED)


def _on_signal(*_: object) -> None:
    try:
        _os.getpid()
    except SystemError as error:  # `input` runs handlers with another's KeyboardInterrupt still set
        _serve({})
        raise (error.__cause__ or error) from None
    _serve({})


def _keep_serving() -> None:
    while _os.path.isdir(_settings["folder"]) and _reserve:
        _serve({})
        _time.sleep(20 * _NAP_SECONDS)


def _serve(roots: dict[str, object]) -> None:
    try:
        with open(_file(JOB), "rb", buffering=0) as file:
            job = file.read().decode()
        _os.unlink(_file(JOB))  # which tells the supervisor that it is taken
    except Exception as error:
        if not _is_own(error):
            raise
        return
    if job == HERE:
        return _snapshot_here(roots)
    # The copy swallows errors, so the program's own handlers must not run until it has started.
    mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
    try:
        _reporting["start"](job, roots)
    finally:
        _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)


def _before_exit(real: "Any", status: object) -> None:
    try:
        if isinstance(status, int):
            _end()
    finally:
        real(status)


def _end() -> None:
    """Wait until the supervisor has read the last figures, and has had its last snapshot."""
    _reserve.clear()
    error = getattr(sys, "last_value", None)
    # Where a copy may fail, the supervisor needs us for another try.
    is_unsure = _builtin("_thread")._count() or "MEMDIG_NO_FORK" in _os.environ
    if not _post(ENDING, int(bool(is_unsure)), "" if error is None else type(error).__name__):
        return
    deadline = _time.monotonic() + _LONGEST_WAIT_SECONDS
    while _os.access(_settings["folder"], _os.F_OK) and _time.monotonic() < deadline:
        _serve({} if error is None else {"<exception>": error})
        try:
            _os.unlink(_file(LEAVE))
            return
        except (OSError, MemoryError):
            _time.sleep(_NAP_SECONDS)


class _OwnImports:
    """Finds what memdig imports in this thread where the supervisor would, not beside a script."""

    def __init__(self) -> None:
        self._thread = _builtin("_thread").get_ident()

    def find_spec(self, name: str, path: object = None, _: object = None) -> "Any":
        if path or name in sys.builtin_module_names:
            return None
        if self._thread != _builtin("_thread").get_ident():
            return None
        finder = sys.modules["_frozen_importlib_external"].PathFinder
        return finder.find_spec(name, _settings["path"])


def _snapshot_here(roots: dict[str, object]) -> None:
    """For where no copy can be made."""
    if not _reserve:  # the program has ended, so its namesakes of standard modules can go
        for name in sys.stdlib_module_names & set(sys.modules):
            file = getattr(sys.modules[name], "__file__", None)
            if file and not file.startswith(tuple(_settings["path"])):
                roots[name] = sys.modules.pop(name)
    sys.meta_path.insert(0, finder := _OwnImports())
    try:
        remote = __import__("memdig._api.remote", fromlist=["dump_here"])
        answer = remote.dump_here(roots, analyze=_settings["analyze"])
    except Exception as error:
        answer = FAILED + f"the snapshot failed: {error!a}".encode()
    finally:
        sys.meta_path.remove(finder)
    try:
        with open(_file("unfinished"), "wb") as file:
            file.write(answer)
        _os.replace(_file("unfinished"), _file(ANSWER))
    except OSError:
        return


def _wrap(module: "Any", name: str, wrapper: "Callable[..., object]") -> None:
    """`wrapper` gets the function that it replaces, and then the arguments."""
    if (real := getattr(module, name, None)) is not None:
        setattr(module, name, _Wrapper(real, wrapper, module.__name__))


class _Wrapper:
    """It passes for the function that it wraps: it is no method in a class, and pickles as that."""

    def __init__(self, real: "Any", wrapper: "Callable[..., object]", home: str) -> None:
        self.__wrapped__, self._wrapper = real, wrapper
        self.__name__ = self.__qualname__ = real.__name__
        self.__module__ = home

    def __call__(self, *arguments: object, **keywords: object) -> object:
        return self._wrapper(self.__wrapped__, *arguments, **keywords)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __reduce__(self) -> "Any":
        return self.__name__


def _follow_workers() -> None:
    """Give the agent to each process that starts this same Python, and to no other."""
    _wrap(sys.modules["os"], "posix_spawn", _spawn)
    _wrap(sys.modules["os"], "execve", _spawn)
    _wrap(sys.modules["os"], "execv", _execute)
    if _LAUNCHER in sys.modules:
        return _wrap(sys.modules[_LAUNCHER], "fork_exec", _fork_exec)
    # The first of `sys.meta_path` is asked for every module, so no finder need be added there.
    return _wrap(sys.modules["_frozen_importlib"].BuiltinImporter, "find_spec", _find_spec)


def _find_spec(real: "Any", name: str, *arguments: object, **keywords: object) -> object:
    spec = real(name, *arguments, **keywords)
    if name != _LAUNCHER:
        return spec
    sys.modules["_frozen_importlib"].BuiltinImporter.find_spec = real
    if spec := spec or sys.modules["_frozen_importlib_external"].PathFinder.find_spec(name):
        spec.loader = _LauncherLoader(spec.loader)
    return spec


class _LauncherLoader:
    def __init__(self, real: "Any") -> None:
        self._real, self.create_module = real, real.create_module

    def exec_module(self, module: "Any") -> None:
        module.__loader__ = module.__spec__.loader = self._real
        self._real.exec_module(module)
        _wrap(module, "fork_exec", _fork_exec)


def _starts_this_python(path: object, words: "Sequence[Any]") -> bool:
    """Directly or by a script's first line, and with no flag that ignores PYTHONPATH."""
    file, flags = _os.fsdecode(path), [_os.fsdecode(word) for word in words[1:]]
    if not _os.path.samefile(file, sys.executable):
        if not _os.path.isfile(file):
            return False
        with open(file, "rb") as script:
            first = script.readline(256)
        file, *flags = _os.fsdecode(first[2:]).split() or [""]
        if not first.startswith(b"#!") or not _os.path.samefile(file, sys.executable):
            return False
    for flag in flags:
        if flag in ("-c", "-m") or flag.endswith(".py"):
            break
        if flag[:1] == "-" and flag[1:2] not in "-WX" and set(flag) & set("IES"):
            return False
    return bool(_os.access(_settings["folder"], _os.R_OK))


def _for_worker(paths: "Sequence[Any]", words: "Any", environment: "Any") -> dict[str, str] | None:
    try:
        path = next(path for path in paths if _os.access(path, _os.X_OK))
        if not _starts_this_python(path, words):
            return None
        pairs = (sys.modules["os"].environ if environment is None else environment).items()
        given = {_os.fsdecode(name): _os.fsdecode(value) for name, value in pairs}
        return with_agent(given, _settings["folder"])
    except (OSError, StopIteration, TypeError, ValueError, AttributeError):
        return None  # the real call says what is wrong


def _spawn(real: "Any", *arguments: "Any", **keywords: object) -> object:
    if len(arguments) == 3 and (changed := _for_worker(arguments[:1], *arguments[1:])):
        arguments = (*arguments[:2], changed)
    return real(*arguments, **keywords)


def _execute(real: "Any", *arguments: "Any") -> object:
    if len(arguments) == 2 and (changed := _for_worker(arguments[:1], arguments[1], None)):
        return sys.modules["posix"].execve(*arguments, changed)
    return real(*arguments)


def _fork_exec(real: "Any", *arguments: "Any") -> object:
    words, paths, close, kept, folder, entries, *rest = arguments
    given = None if entries is None else dict(_os.fsencode(e).split(b"=", 1) for e in entries)
    if changed := _for_worker(paths, words, given):
        entries = [_os.fsencode(f"{name}={value}") for name, value in changed.items()]
    return real(words, paths, close, kept, folder, entries, *rest)
