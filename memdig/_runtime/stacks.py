"""Which of the user's lines another Python process is on. py-spy reads it, without the GIL."""

import functools
import json
import linecache
import os
import shutil
import site
import subprocess
import sys
import sysconfig
import tempfile
import tokenize  # noqa: F401  (linecache would import it later, and a watch would see that)
from collections.abc import Sequence
from typing import NamedTuple

from .own_code import PACKAGE_FOLDER

IMPORTS = "imports"

_INSTALLED = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
_LONGEST_SOURCE = 200
# cloudpickle's file name for a function of `__main__` that it sends to a worker, as for joblib.
_PICKLED = "<dynamic-code>"


class Frame(NamedTuple):
    file: str
    line: int
    function: str


class Started(NamedTuple):
    """What the user ran: a package, which is theirs even if it is installed, or a script."""

    package: str | None = None
    script: str | None = None


class Place(NamedTuple):
    """The user's innermost `frame`, and the library function that it is `inside`."""

    frame: Frame | None
    inside: str | None = None
    is_import: bool = False

    @property
    def line(self) -> str | None:
        """As "FILE:NUMBER", which opens from the current folder."""
        if self.frame is None:
            return None
        return f"{self.frame.file.removeprefix(_current_folder())}:{self.frame.line}"

    @property
    def label(self) -> str | None:
        """What a rise here is listed under."""
        return IMPORTS if self.is_import else self.line

    @property
    def source(self) -> str | None:
        if self.frame is None or not os.path.isfile(self.frame.file):
            return None
        return source_of(self.frame)


def source_of(frame: Frame) -> str | None:
    """It leaves nothing in `linecache`, where an outer watch would see growth."""
    was_cached = frame.file in linecache.cache
    text = linecache.getline(frame.file, frame.line)
    if not was_cached:
        linecache.cache.pop(frame.file, None)
    return text.strip()[:_LONGEST_SOURCE] or None


@functools.cache
def _current_folder() -> str:
    try:
        return os.path.join(os.getcwd(), "")
    except OSError:
        return ""


@functools.cache
def _standard_folder() -> str:
    return os.path.join(os.path.normcase(os.path.dirname(os.__file__)), "")


def _is_standard(file: str) -> bool:
    """Generated code, such as a dataclass's, has a name in angle brackets. So has a cell."""
    if file.startswith("<"):
        cells = "<ipython-input", "<doctest", "<stdin", "<python-input"
        return file != _PICKLED and not file.startswith(cells)
    return os.path.normcase(file).startswith(_standard_folder()) and not _is_installed(file)


def _is_installed(file: str) -> bool:
    return any(part in file for part in _INSTALLED)


@functools.cache
def _is_launcher(file: str) -> bool:
    """A script that pip wrote for a command, such as `gunicorn`."""
    return os.path.dirname(file) == sysconfig.get_path("scripts")


def place_of(frames: Sequence[Frame], started: Started, *, is_main: bool) -> Place:
    """`frames` are one thread's, innermost first."""
    for at, frame in enumerate(frames):
        file = frame.file
        if file.startswith(PACKAGE_FOLDER) or _is_standard(file) or _is_launcher(file):
            continue
        if file == _PICKLED and started.script:
            name = frame.function.partition(".")[0]
            starts = f"def {name}(", f"async def {name}(", f"class {name}"
            above = linecache.getlines(started.script)[: frame.line]
            is_there = any(text.lstrip().startswith(starts) for text in above)
            frame = frame._replace(file=started.script if is_there else file)
        if not _is_installed(file):
            return _place_in(frame, frames[:at])
    # It may be only a launcher, as torch is, so its lines come second.
    if started.package and not _place_in(None, frames).is_import:
        for at, frame in enumerate(frames):
            if f"-packages{os.sep}{started.package}{os.sep}" in frame.file.replace(".py", os.sep):
                return _place_in(frame, frames[:at])
    # `python -c` runs a string, but so do the starts of workers and much generated code.
    if is_main and frames and (frames[-1].file, frames[-1].function) == ("<string>", "<module>"):
        own = len(frames) - 1
        while own and frames[own - 1].file == "<string>":
            own -= 1
        if not any("multiprocessing" in frame.file for frame in frames[:own][-1:]):
            return _place_in(frames[own], frames[:own])
    return _place_in(None, frames)


def _place_in(frame: Frame | None, deeper: Sequence[Frame]) -> Place:
    if any(each.file.startswith("<frozen importlib") for each in deeper):
        return Place(frame, is_import=True)
    calls = [each for each in reversed(deeper) if not each.file.startswith(PACKAGE_FOLDER)]
    if frame is None:
        calls = [each for each in calls if _is_installed(each.file)]
    # A decorator's wrapper comes first, and says nothing.
    names = [each.function for each in calls if "<" not in each.function]
    source = Place(frame).source or ""
    spelt = (name for name in names if f"{name.rpartition('.')[2]}(" in source)
    return Place(frame, next(spelt, names[0] if names else None))


@functools.cache
def _reader() -> str | None:
    """The one that was installed with memdig, though its folder need not be on PATH."""
    user = os.path.join(site.getuserbase(), "bin")
    folders = [sysconfig.get_path("scripts"), user, os.path.join(sys.base_prefix, "bin")]
    return shutil.which("py-spy", path=os.pathsep.join(folders)) or shutil.which("py-spy")


class NoStacks(Exception):
    """Why the stacks cannot be read."""


class Reading:
    """A reading of all stacks that is under way. It takes about 15 ms, and reads them last."""

    def __init__(self, pid: int) -> None:
        if (reader := _reader()) is None:
            raise NoStacks("py-spy is not installed")
        self.was_idle = False
        command = [reader, "dump", "--nonblocking", "--json", "--pid", str(pid)]
        try:
            # Not a pipe, which deep stacks would fill.
            self._output = tempfile.TemporaryFile()  # noqa: SIM115
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                env=os.environ | {"RUST_LOG": "off", "RUST_BACKTRACE": "0"},
            )
        except OSError as error:
            raise NoStacks(f"py-spy cannot run: {error}") from None

    def is_done(self) -> bool:
        return self._process.poll() is not None

    def stacks(self) -> dict[int, list[Frame]]:
        """By the system's id of each thread, with the one that has the GIL first."""
        self._output.seek(0)
        text = self._output.read().decode(errors="replace")
        self.close()
        try:
            threads = sorted(json.loads(text), key=lambda each: not each["owns_gil"])
        except ValueError:
            cause = text.strip().partition("\n")[0].removeprefix("Error: ")
            raise NoStacks(f"py-spy says: {cause or 'nothing'}") from None
        self.was_idle = not any(thread["active"] for thread in threads)
        return {
            thread["os_thread_id"] or thread["thread_id"]: [
                Frame(each["filename"], each["line"], each["name"]) for each in thread["frames"]
            ]
            for thread in threads
        }

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._output.close()
