"""Follows this process through a block, as `memdig run` follows a program.

On Linux a helper process does it, since a thread would need the GIL and so miss what happens in one
long call. Elsewhere, or if no helper can be started, a thread has to do. The helper imports this
file, so it must not need numpy.
"""

import _socket
import os
import pickle
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from ..._model.process import ChildProcess
from ..._runtime.linux import own_pages, processes
from ..._runtime.rises import Rises
from ..._runtime.stacks import Place
from .family import Family, read_family

_POLL_SECONDS = 0.001
# Reading a family visits all of its pages, so that gets at most a tenth of the time.
_FAMILY_SECONDS, _FAMILY_SHARE = 0.05, 0.1
_ANSWER_SECONDS = 20.0
_NUMBER_BYTES = 8
_CHANNEL = 0
# The helper is an orphan in a session of its own, so `os.wait` and Ctrl-C do not find it.
_START = f"""
import os, sys
if not os.fork():
    os.setsid()
    os.closerange(3, os.sysconf("SC_OPEN_MAX"))
    sys.path.insert(0, sys.argv[1])
    import memdig
    del sys.path[0]
    from {__name__} import serve
    serve(*map(int, sys.argv[2:]))
os._exit(0)
"""
_FOLDER = os.path.abspath(os.path.join(__file__, *[os.pardir] * len(__name__.split("."))))

# The helpers of the blocks that are open, the newest last.
helper_pids: list[int] = []


@dataclass(frozen=True, kw_only=True)
class Samples:
    """The highest one, `seconds` into the block, and the children when the family had most."""

    peak_bytes: int = 0
    seconds: float = 0.0
    place: Place | None = None
    line: str | None = None
    rises: dict[str, int] = field(default_factory=dict)
    children: tuple[ChildProcess, ...] = ()
    with_children_bytes: int | None = None


class Sampler:
    """Make it early, since a helper takes a moment to get ready."""

    def __init__(self) -> None:
        self._pid, self._thread = os.getpid(), threading.get_native_id()
        self._channel = _start_helper(self._pid, self._thread)
        self._helper = 0
        self._stop_thread: Callable[[int], Samples] | None = None

    def start(self) -> None:
        if self._channel:
            try:
                helper_pids.append(helper := _receive_number(self._channel))
                self._helper = helper
                own_pages.let_read(helper)
                _send_number(self._channel, 0)
                _receive_number(self._channel)
                return
            except OSError:
                self.close()
        self._stop_thread = _start_thread(self._thread)

    def stop(self, known_peak: int) -> Samples:
        """`known_peak` is from the kernel or a last look, and the samples may have missed it."""
        try:
            if os.getpid() == self._pid:  # a child that was forked in the block has no sampler
                if self._stop_thread:
                    return self._stop_thread(known_peak)
                if self._channel:
                    with suppress(OSError):
                        _send_number(self._channel, known_peak)
                        answer = _receive(self._channel, _receive_number(self._channel))
                        samples: Samples = pickle.loads(answer)
                        return samples
            return Samples()
        finally:
            self.close()

    def close(self) -> None:
        """A helper ends when its channel does."""
        if self._channel:
            self._channel.close()
        if self._helper in helper_pids:
            helper_pids.remove(self._helper)
            own_pages.let_read(helper_pids[-1] if helper_pids else 0)
            with suppress(ChildProcessError):  # it is ours only if we adopt orphans, as pid 1 does
                if processes.parent_of(self._helper) == os.getpid():
                    sys.modules["posix"].kill(self._helper, 9)
                    sys.modules["posix"].waitpid(self._helper, 0)
        self._channel = self._stop_thread = None


def _start_helper(pid: int, thread: int) -> _socket.socket | None:
    """With the C modules, as gevent replaces those around them. The process is not copied."""
    is_python = os.path.basename(sys.executable or "").startswith("python")
    if sys.platform != "linux" or not is_python or hasattr(sys, "frozen"):
        return None
    posix = sys.modules["posix"]
    command = [sys.executable, "-I", "-c", _START, _FOLDER, str(pid), str(thread)]
    try:
        ours, theirs = _socket.socketpair()
    except OSError:
        return None
    try:
        streams = [
            (posix.POSIX_SPAWN_DUP2, theirs.fileno(), _CHANNEL),
            *((posix.POSIX_SPAWN_OPEN, each, os.devnull, os.O_WRONLY, 0) for each in (1, 2)),
        ]
        starter = posix.posix_spawn(command[0], command, os.environ, file_actions=streams)
        with suppress(ChildProcessError):  # where SIGCHLD is ignored, or has a handler that waits
            posix.waitpid(starter, 0)
    except OSError:
        ours.close()
        return None
    finally:
        theirs.close()
    ours.settimeout(_ANSWER_SECONDS)
    return ours


def serve(pid: int, thread: int) -> None:
    """The helper's whole life."""
    channel = _socket.socket(fileno=_CHANNEL)
    _send_number(channel, os.getpid())
    _receive_number(channel)
    rises = Rises(pid, thread=thread)
    _send_number(channel, 0)
    channel.settimeout(_POLL_SECONDS)

    def wait() -> int | None:
        with suppress(TimeoutError):
            return _receive_number(channel)
        return None

    answer = pickle.dumps(_follow(rises, wait))
    channel.settimeout(_ANSWER_SECONDS)
    _send_number(channel, len(answer))
    channel.sendall(answer)


def _start_thread(thread: int) -> Callable[[int], Samples]:
    rises = Rises(os.getpid(), thread=thread, may_hold=False)
    is_over = threading.Event()
    known_peaks: list[int] = []
    results: list[Samples] = []

    def follow() -> None:
        results.append(
            _follow(rises, lambda: known_peaks[0] if is_over.wait(_POLL_SECONDS) else None)
        )

    def stop(known_peak: int) -> Samples:
        known_peaks.append(known_peak)
        is_over.set()
        follower.join()
        return results[0] if results else Samples()

    follower = threading.Thread(target=follow, name="memdig peak", daemon=True)
    follower.start()
    return stop


def _follow(rises: Rises, wait: Callable[[], int | None]) -> Samples:
    """Until `wait` gives the known peak."""
    started = family_due = time.monotonic()
    largest: Family = (), None
    while (known_peak := wait()) is None and rises.poll():
        if not rises.is_busy and (now := time.monotonic()) >= family_due:
            if processes.is_listed() and processes.descendants(rises.pid):
                family = read_family(rises.pid, without=[os.getpid()])
                if family[0] and (family[1] or 0) > (largest[1] or 0):
                    largest = family
            family_due = now + max(_FAMILY_SECONDS, (time.monotonic() - now) / _FAMILY_SHARE)
    is_unseen = (known_peak or 0) > rises.peak_bytes
    rises.end_at(known_peak or 0)
    rises.close()
    place = rises.peak_place
    return Samples(
        peak_bytes=rises.peak_bytes,
        seconds=(time.monotonic() if is_unseen else rises.peak_time) - started,
        place=place,
        line=place.line if place else None,
        rises=dict(rises.by_line.most_common()),
        children=largest[0],
        with_children_bytes=largest[1],
    )


def _send_number(channel: _socket.socket, number: int) -> None:
    no_signal = getattr(_socket, "MSG_NOSIGNAL", 0)
    channel.sendall(number.to_bytes(_NUMBER_BYTES), no_signal)


def _receive_number(channel: _socket.socket) -> int:
    return int.from_bytes(_receive(channel, _NUMBER_BYTES))


def _receive(channel: _socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (piece := channel.recv(size - len(data))):
            raise ConnectionResetError
        data += piece
    return data
