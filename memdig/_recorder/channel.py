"""The supervisor's end of the talk with the agent in a program and its workers."""

import marshal
import os
import shutil
import signal
import sys
import tempfile
import threading
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from typing import NamedTuple

from .._api.remote import NoSnapshot
from .._runtime.copies import guards, reporting
from .._runtime.linux import limits, processes, threads
from . import agent
from .follower import Access

_PACKAGE = Path(agent.__file__).absolute().parents[1]
_SHORTEST_NAP_SECONDS, _LONGEST_NAP_SECONDS = 0.0005, 0.02
_IMPORTS_BYTES = 40 << 20
_HEADER_BYTES = 16

# It must run on any Python that it reaches, and leave no trace. If the user has a `sitecustomize`
# of their own, the last line runs it. If not, that raises the ImportError that `site` expects.
_SITECUSTOMIZE = """\
import os, sys
def load(name):
    loader = sys.modules["_frozen_importlib_external"].SourcelessFileLoader
    namespace = {{"__name__": "memdig." + name, "__builtins__": dict(__builtins__)}}
    exec(loader(name, os.path.join(settings["folder"], name + ".code")).get_code(name), namespace)
    return namespace
settings = {settings!a}
sys.path[:] = [entry for entry in sys.path if entry != settings["folder"]]
sys.path_importer_cache.pop(settings["folder"], None)
saved = os.environ.pop({saved!r}, None)
if saved is not None:
    os.environ["PYTHONPATH"] = saved[1:]
    if not saved:
        del os.environ["PYTHONPATH"]
    try:
        load("agent")["install"](settings, load)
    except Exception:
        pass
this = sys.modules.pop("sitecustomize")
import sitecustomize
"""


class Event(NamedTuple):
    """`must_wait` says that a copy of an ending process may fail, so that it is needed again."""

    pid: int
    kind: str
    must_wait: bool = False
    exception: str | None = None


class Channel(Access):
    """A folder that only this user can open. Where there are no signals, the agent polls it."""

    def __init__(self, *, analyze: bool, is_periodic: bool) -> None:
        self.folder = os.path.realpath(tempfile.mkdtemp(prefix="memdig-"))
        self._ending: set[int] = set()
        self._unread, self._is_periodic = b"", is_periodic
        self.main_pid: int | None = None
        settings = {
            "folder": self.folder,
            "supervisor": os.getpid(),
            "can_copy": sys.platform == "linux",
            "needs_thread": is_periodic,
            "analyze": analyze,
            "path": [*filter(os.path.isabs, sys.path), str(_PACKAGE.parent)],
        }
        # Compiling them would leave the program larger. Another Python refuses this code.
        for name, module in (("agent", agent), ("reporting", reporting)):
            code = SourceFileLoader(name, str(module.__file__)).get_code(name)
            header = MAGIC_NUMBER.ljust(_HEADER_BYTES, b"\0")
            Path(self.folder, f"{name}.code").write_bytes(header + marshal.dumps(code))
        source = _SITECUSTOMIZE.format(settings=settings, saved=agent.SAVED_PATH)
        Path(self.folder, "sitecustomize.py").write_text(source, encoding="ascii")
        self._events = open(os.path.join(self.folder, agent.EVENTS), "w+b", buffering=0)  # noqa: SIM115

    def environment(self) -> dict[str, str]:
        return agent.with_agent(os.environ, self.folder)

    def events(self) -> list[Event]:
        if self._events.closed:
            return []
        *lines, self._unread = (self._unread + (self._events.read(1 << 16) or b"")).split(b"\n")
        events = []
        for line in lines:
            pid, kind, *rest = line.decode(errors="replace").split(" ", 3)
            if kind == agent.ENDING:
                self._ending.add(int(pid))
                events.append(Event(int(pid), kind, rest[0] == "1", rest[1] or None))
            else:
                self._ending.discard(int(pid))
                events.append(Event(int(pid), kind))
        return events

    def ask(self, pid: int, request: str, give_up: threading.Event) -> None:
        """It returns once the process has taken the request, between two of its instructions."""
        path, draft = self._file(pid, agent.JOB), self._file(pid, str(threading.get_ident()))
        draft.write_text(request, encoding="ascii")
        draft.replace(path)
        is_signalled, nap = sys.platform != "linux", _SHORTEST_NAP_SECONDS
        while path.exists():
            if not is_signalled and pid not in self._ending:
                is_signalled = threads.signal_main_thread(pid, signal.SIGURG)
            if give_up.wait(nap := min(1.1 * nap, _LONGEST_NAP_SECONDS)):
                with suppress(OSError):
                    path.unlink()
                    raise NoSnapshot("it has ended")
                return

    def can_go_inside(self, pid: int) -> bool:
        """That imports memdig there, so on Linux it waits for the end. It takes room too."""
        needed = _IMPORTS_BYTES + (processes.resident_bytes(pid) or 0)
        if pid != self.main_pid or guards.is_short_of_room(limits.cgroups(), needed):
            return False
        return pid in self._ending or (sys.platform != "linux" and self._is_periodic)

    def take_inside(self, pid: int, give_up: threading.Event) -> bytes:
        self.ask(pid, agent.HERE, give_up)
        path = self._file(pid, agent.ANSWER)
        while not path.exists():
            if give_up.wait(_LONGEST_NAP_SECONDS) and not path.exists():
                raise NoSnapshot("it ended during the snapshot")
        answer = path.read_bytes()
        path.unlink()
        if answer.startswith(agent.FAILED):
            raise NoSnapshot(answer[1:].decode(errors="replace"))
        return answer

    def release(self, pid: int) -> None:
        """Let an ending process go."""
        if pid in self._ending:
            self._ending.discard(pid)
            with suppress(OSError):
                self._file(pid, agent.LEAVE).touch()

    def close(self) -> None:
        """This lets every process go."""
        self._events.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _file(self, pid: int, kind: str) -> Path:
        return Path(self.folder, f"{pid}.{kind}")
