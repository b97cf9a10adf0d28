"""The part of a snapshot from outside that runs in the program: it copies the process, unseen.

This file's source is run in a namespace of its own, and imports nothing that the program could
find in `sys.modules`. `start` clones the process and returns. The copy imports memdig, takes the
snapshot and sends it to the socket that `rendezvous` listens on.

`os.fork` will not do: it runs libraries' fork hooks in both processes, and in the child it discards
the other threads, with their frames, and runs the destructors of their data. So the kernel is asked
directly, and the hooks and the threads are hidden while the interpreter is told of the fork. Until
then the child must run no bytecode, or it would hand the GIL to a thread that it does not have. Its
first steps are therefore C functions, called by C iterators.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    _Step = Callable[[], object]

# The first byte of an answer. The last two are followed by the reason.
REPORT, FAILED, TOO_EARLY = b"R", b"F", b"E"
# Before that, the copy says that it is ready, and starts its work when it is sent the same.
READY = b"?"

_CLONE = {"x86_64": 56, "aarch64": 220}
_CLOSE_RANGE = 436  # since Linux 5.9
_ANY_KIND_OF_CHILD = 0x40000000  # __WALL
_BLOCK, _SET_MASK, _SIGNAL_SET_BYTES = 0, 2, 128
_SIGKILL = 9
_CHANNEL = 0
_UNIX, _STREAM = 1, 1
_SET_FLAGS, _SET_OWNER, _SET_SIGNAL, _SIGNAL_EVENTS = 4, 8, 10, 0o20000  # for fcntl
_OFF = (b"", b"0", b"false", b"no", b"off")
_GET_SUBREAPER = 37
_WORD = 8
_LINKS = 2 * _WORD  # a thread's state starts with pointers to the previous one and the next
_PIECE = 64 * 1024
_ONE_THREAD = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS")

_private: "dict[str, Any]" = {}


def private_module(name: str) -> "Any":
    """One of Python's own C modules, loaded without a trace in `sys.modules`."""
    if name in _private:
        return _private[name]
    imp, machinery = sys.modules["_imp"], sys.modules["_frozen_importlib"]
    files = sys.modules["_frozen_importlib_external"]
    imp.acquire_lock()
    try:
        module = sys.modules.get(name)
        if module is None or not _is_pythons(module):
            spec = machinery.BuiltinImporter.find_spec(name) or files.FileFinder(
                _standard_path()[-1], (files.ExtensionFileLoader, imp.extension_suffixes())
            ).find_spec(name)
            if spec is None:
                raise ImportError(f"its Python has no {name} module")
            namesake, module = module, machinery.module_from_spec(spec)
            if sys.modules.get(name) is module:  # those of an older kind enter themselves
                del sys.modules[name]
                sys.modules.update({name: namesake} if namesake else {})
            spec.loader.exec_module(module)
    finally:
        imp.release_lock()
    _private[name] = module
    return module


def _standard_path() -> list[str]:
    """The standard library's archive, its folder and that of its extension modules."""
    major, minor = sys.version_info[:2]
    library = f"{sys.platlibdir}/python{major}.{minor}{'t' * ('t' in sys.abiflags)}"
    return [
        f"{sys.base_prefix}/{sys.platlibdir}/python{major}{minor}.zip",
        getattr(sys, "_stdlib_dir", None) or f"{sys.base_prefix}/{library}",
        f"{sys.base_exec_prefix}/{library}/lib-dynload",
    ]


def _is_pythons(module: object) -> bool:
    """False for a file of the user's that has the name of a standard module."""
    if not isinstance(module, type(sys)):
        return module is not None
    file = object.__getattribute__(module, "__dict__").get("__file__")
    return type(file) is not str or (
        file.startswith(tuple(_standard_path())) and "site-packages" not in file
    )


def start(request: str, roots: "dict[str, object] | None" = None) -> None:
    """Have a copy answer `request`. `roots` are further starts of paths, by name."""
    posix = sys.modules["posix"]
    address, *job = bytes.fromhex(request).split(b"\0")
    if not posix.access(address, posix.F_OK):  # whoever asked has given up
        return
    program = posix.getpid()
    try:
        _check_support()
        listing = _read("/proc/self/smaps")  # a copy's own lacks the pages of files
        files = posix.listdir("/proc/self/fd")
        _copy_process(address, lambda: _answer(job, roots or {}, listing, files))
    except Exception as error:
        if posix.getpid() == program:
            _excuse(address, str(error) or type(error).__name__)
    finally:
        if posix.getpid() != program:
            posix._exit(0)


def _check_support() -> None:
    if "t" in sys.abiflags:
        raise OSError("a free-threaded Python cannot be copied while its threads run")
    if sys.modules["posix"].uname().machine not in _CLONE or sys.maxsize < 2**32:
        raise OSError("memdig copies a process only on x86-64 and ARM64")
    # The other guards are checked from outside, where the program's own setting does not show.
    setting = _c_function("getenv")
    setting.restype = type("Text", (private_module("_ctypes")._SimpleCData,), {"_type_": "z"})
    if (setting(b"MEMDIG_NO_FORK") or b"").strip().lower() not in _OFF:
        raise OSError("MEMDIG_NO_FORK forbids a copy of the process")


def _excuse(address: bytes, reason: str) -> None:
    try:
        sockets = private_module("_socket")
        channel = sockets.socket(sockets.AF_UNIX, sockets.SOCK_STREAM)
        try:
            channel.connect(address)
            channel.sendall(FAILED + reason.encode(errors="replace"), sockets.MSG_NOSIGNAL)
        finally:
            channel.close()
    except Exception:
        return  # there is nobody to tell, and the program must not hear of it


def _word_type() -> "Any":
    if "word" not in _private:
        _private["word"] = type("Word", (private_module("_ctypes")._SimpleCData,), {"_type_": "l"})
    return _private["word"]


def _c_function(name: str, words: int = 0) -> "Any":
    """It keeps the GIL. It takes so many addresses, or else bytes and small numbers."""
    ctypes = private_module("_ctypes")
    if "function" not in _private:
        flags = ctypes.FUNCFLAG_CDECL | ctypes.FUNCFLAG_PYTHONAPI
        fields = {"_flags_": flags, "_restype_": _word_type()}
        _private["function"] = type("Function", (ctypes.CFuncPtr,), fields)
    function = _private["function"](ctypes.dlsym(ctypes.dlopen(None), name))
    if words:
        function.argtypes = (_word_type(),) * words
    return function


def _step(function: "Any", *arguments: object, **keywords: object) -> "_Step":
    """A call to make later, with no bytecode. A string names a C function."""
    function = _c_function(function) if type(function) is str else function
    step: _Step = private_module("_functools").partial(function, *arguments, **keywords)
    return step


def _results(*steps: "_Step") -> "Iterator[object]":
    return map(private_module("_operator").call, steps)


def _in_turn(*steps: "_Step") -> "_Step":
    return _step(list, _results(*steps))


def _unless(test: "_Step", step: "_Step") -> "_Step":
    """As `test() or step()`, where `step` never returns."""
    return _step(next, filter(None, _results(test, step)))


def _copy_process(address: bytes, work: "_Step") -> None:
    posix, imp = sys.modules["posix"], sys.modules["_imp"]
    # A child that sends no signal when it ends is one that the program's `os.wait` does not see.
    clone = _step(_c_function("syscall", 6), _CLONE[posix.uname().machine], 0, 0, 0, 0, 0)
    end = _step("_exit", 0)
    life = _in_turn(_unless(_connecting(address), _in_turn(_resuming(), work, end)), end)
    is_orphaned = not _adopts_orphans()
    if is_orphaned:  # so that the program does not find it among its children either
        life = _in_turn(_unless(clone, life), end)
    # While the program still waits, or a file that it closes next would keep its lock.
    life = _in_turn(_step(_c_function("syscall", 6), _CLOSE_RANGE, 0, 2**31 - 1, 0, 0, 0), life)
    mask = bytes(bytearray(_SIGNAL_SET_BYTES))
    born: list[Any] = []
    gone_at_once = filter((0).__lt__, born if is_orphaned else ())
    _in_turn(
        imp.acquire_lock,
        _step("pthread_sigmask", _BLOCK, b"\xff" * _SIGNAL_SET_BYTES, mask),
        _step(born.extend, _results(_unless(clone, life))),
        _step(list, map(_c_function("waitpid", 3), gone_at_once, [0], [_ANY_KIND_OF_CHILD])),
        _step("pthread_sigmask", _SET_MASK, mask, None),
        imp.release_lock,
    )()
    if born[0] < 0:
        raise OSError("the system refused to copy it")
    if not is_orphaned:
        private_module("_thread").start_new_thread(posix.waitpid, (born[0], _ANY_KIND_OF_CHILD))


def _connecting(address: bytes) -> "_Step":
    """From here on a hang-up kills the copy, as any other event on its channel would.

    This comes first, since whatever follows may wait for a lock that another thread had.
    """
    name = _UNIX.to_bytes(2, sys.byteorder) + address
    opened = _results(_step("socket", _UNIX, _STREAM, 0))
    own_id = _results(sys.modules["posix"].getpid)
    setup = _in_turn(
        _step(next, map(_c_function("dup2"), opened, [_CHANNEL])),
        _step(next, map(_c_function("fcntl"), [_CHANNEL], [_SET_OWNER], own_id)),
        _step("fcntl", _CHANNEL, _SET_SIGNAL, _SIGKILL),
        _step("fcntl", _CHANNEL, _SET_FLAGS, _SIGNAL_EVENTS),
    )
    both = _results(setup, _step("connect", _CHANNEL, name, len(name)))
    return _step(next, private_module("itertools").islice(both, 1, None))


def _resuming() -> "_Step":
    """Tell the interpreter of the fork, so that it runs no hook and discards no thread."""
    gc, clear = private_module("gc"), _c_function("memset", 3)
    interpreter = _c_function("PyInterpreterState_Get")()
    own_state = _c_function("PyThreadState_Get")()
    first_state = _step(_c_function("PyInterpreterState_ThreadHead", 1), interpreter)
    next_state = _step(_c_function("PyThreadState_Next", 1), own_state)
    read_next = _step(getattr, _word_type().from_address(own_state + _WORD), "value")
    if len(set(_results(next_state, read_next))) > 1:
        raise OSError("memdig does not know how this Python lists its threads")
    # It will discard the threads that are linked to the head of its list, which is this new one.
    new_state = _results(_step(_c_function("PyThreadState_New", 1), interpreter))
    # The interpreter's list of hooks is the one list that has `marker`.
    marker = _step(int)
    referrers = map(gc.get_referrers, (marker,))
    hooks: list[Any] = []
    saved_hooks: list[Any] = []
    states: list[Any] = []

    def restore() -> None:
        hooks.pop().extend(saved_hooks.pop()[:-1])
        _relink(own_state, states)

    return _in_turn(
        gc.disable,
        _step(sys.settrace, None),
        _step(sys.setprofile, None),
        gc.unfreeze,
        _step(sys.modules["posix"].register_at_fork, after_in_child=marker),
        _step(hooks.extend, map(next, map(filter, [list.__instancecheck__], referrers))),
        _step(saved_hooks.extend, map(list.copy, hooks)),
        _step(next, map(list.clear, hooks)),
        _step(states.extend, _results(first_state, next_state)),
        _step(next, map(clear, new_state, [0], [_LINKS])),
        _step(clear, own_state, 0, _LINKS),
        _c_function("PyOS_AfterFork_Child"),
        restore,
    )


def _adopts_orphans() -> bool:
    answer = bytes(bytearray(_WORD))
    _c_function("prctl")(_GET_SUBREAPER, answer, None, None, None)
    return any(answer) or bool(sys.modules["posix"].getpid() == 1)


def _read(path: str) -> list[bytes]:
    posix = sys.modules["posix"]
    descriptor = posix.open(path, posix.O_RDONLY)
    try:
        return list(iter(lambda: posix.read(descriptor, _PIECE), b""))
    finally:
        posix.close(descriptor)


# The rest runs in the copy.


def _relink(own_state: int, starts: list[int]) -> None:
    """List the other threads again. None of them runs here, but their frames can be read."""
    word, states = _word_type().from_address, [own_state]
    for state in starts:
        while state not in (0, own_state):
            states.append(state)
            state = word(state + _WORD).value
    for before, state, after in zip([0, *states], states, [*states[1:], 0], strict=False):
        word(state).value, word(state + _WORD).value = before, after


def _answer(
    job: list[bytes], roots: "dict[str, object]", listing: list[bytes], files: list[str]
) -> None:
    interpreter, settings, *path = (part.decode(errors="surrogateescape") for part in job)
    is_same = interpreter == f"{sys.prefix} {sys.hexversion}"
    try:
        _withdraw(files)
        _wait_for_the_word()
        kind, text = _report(path if is_same else [], settings, roots, b"".join(listing))
    except Exception as error:
        kind = TOO_EARLY if _is_importing() else FAILED
        text = f"the snapshot failed: {type(error).__name__}: {error}"
    _c_function("fcntl")(_CHANNEL, _SET_FLAGS, 0)
    unsent = memoryview(kind + text.encode(errors="backslashreplace"))
    while unsent:
        unsent = unsent[sys.modules["posix"].write(_CHANNEL, unsent) :]


def _wait_for_the_word() -> None:
    """Until then it takes no processor time, and a later copy may make it needless."""
    posix, control = sys.modules["posix"], _c_function("fcntl")
    control(_CHANNEL, _SET_FLAGS, 0)
    posix.write(_CHANNEL, READY)
    if not posix.read(_CHANNEL, 1):
        posix._exit(0)
    control(_CHANNEL, _SET_FLAGS, _SIGNAL_EVENTS)


def _is_importing() -> bool:
    """Whether the program was copied while it imported a module that memdig may need."""
    needed = {"memdig", "numpy", *sys.stdlib_module_names}
    return any(
        getattr(getattr(module, "__spec__", None), "_initializing", False)
        for name, module in list(sys.modules.items())
        if type(name) is str and name.partition(".")[0] in needed
    )


def _withdraw(files: list[str]) -> None:
    """Keep none of the program's files and connections open, and be the first that is killed."""
    posix = sys.modules["posix"]
    nothing = posix.open("/dev/null", posix.O_RDWR)
    for descriptor in map(int, {*files, *posix.listdir("/proc/self/fd")}):
        if descriptor != _CHANNEL:
            posix.dup2(nothing, descriptor)  # a closed one's number would be taken again
    posix.setsid()
    limits = private_module("resource")
    limits.setrlimit(limits.RLIMIT_CORE, (0, 0))
    for limit in (limits.RLIMIT_AS, limits.RLIMIT_DATA):
        limits.setrlimit(limit, (limits.getrlimit(limit)[1],) * 2)
    try:
        posix.write(posix.open("/proc/self/oom_score_adj", posix.O_WRONLY), b"1000")
    except OSError:  # as in a process that has changed its user
        return


def _report(
    path: list[str], settings: str, roots: "dict[str, object]", listing: bytes
) -> tuple[bytes, str]:
    """The program's own files must not stand in for the modules that memdig imports."""
    gc = private_module("gc")
    gc.freeze()  # so the objects that the collector lists from here on are memdig's
    # The program may have mocked `open`. What it put there stays alive, so no destructor runs.
    _private["builtins"] = dict(builtins := vars(sys.modules["builtins"]))
    builtins.update(globals()["__builtins__"])
    for name, module in list(sys.modules.items()):
        is_standard = type(name) is str and name.partition(".")[0] in sys.stdlib_module_names
        if is_standard and not _is_pythons(module):
            del sys.modules[name]
            roots = {name: module, **roots} if module else roots
    entries = [entry for entry in vars(sys).get("path") or () if type(entry) is str]
    entries.sort(key=lambda entry: not entry.endswith("-packages"))
    sys.path = [*_standard_path(), *path, *entries]
    files, machinery = sys.modules["_frozen_importlib_external"], sys.modules["_frozen_importlib"]
    finders = [machinery.BuiltinImporter, machinery.FrozenImporter, files.PathFinder]
    sys.meta_path = [*finders, *(vars(sys).get("meta_path") or ())]
    sys.path_importer_cache.clear()  # memdig may have been installed since the program looked
    sys.setrecursionlimit(max(sys.getrecursionlimit(), 1000))
    for name in _ONE_THREAD:
        sys.modules["posix"].putenv(name, "1")
    try:
        __import__("warnings").simplefilter("ignore")
        answer = __import__("memdig._api.in_copy", fromlist=["answer"]).answer
        return REPORT, answer(settings, roots, listing)
    except ModuleNotFoundError as error:
        return FAILED, _what_to_install(error.name or "memdig")


def _what_to_install(module: str) -> str:
    if module.startswith("memdig."):
        return f"{sys.executable} has an older memdig; upgrade it there"
    return f"{sys.executable} cannot import {module}; install memdig there, with no restart"
