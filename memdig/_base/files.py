"""Reading and writing whole files, with errors that name the cause."""

import contextlib
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from .errors import InputError, InputTypeError, MemdigError

FilePath = str | os.PathLike[str]


class FileError(MemdigError, OSError):
    """A file cannot be read or written."""


class MissingFileError(FileError, FileNotFoundError):
    """A file or its folder does not exist."""


def file_name(path: FilePath, *, hint: str = "") -> str:
    """A path argument as text, with `~` expanded. `hint` ends the error for another type."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise InputTypeError(f"expected the path of a file, not {type(path).__name__}{hint}")
    name = os.fsdecode(path)
    if not name or "\0" in name:
        raise InputError(f"{name!r} is not the name of a file")
    return os.path.expanduser(name)


def file_error(action: str, name: str, cause: OSError) -> FileError:
    kind = MissingFileError if isinstance(cause, FileNotFoundError) else FileError
    return kind(f"cannot {action} {name}: {cause.strerror or cause}")


def write_text(path: FilePath, text: str) -> None:
    """Write UTF-8 with LF line ends. Whatever fails, the file is the old one or the new one."""
    name, content = file_name(path), text.encode("utf-8", "backslashreplace")
    try:
        if os.path.exists(name) and not os.path.isfile(name):
            Path(name).write_bytes(content)  # a pipe or a device must not be replaced
        else:
            with replacing(name) as temporary:
                Path(temporary).write_bytes(content)
    except BrokenPipeError:
        raise
    except OSError as cause:
        raise file_error("write", name, cause) from cause


def make_folder_for(path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as cause:
        raise file_error("make the folder", str(path.parent), cause) from cause


@contextlib.contextmanager
def replacing(
    name: str,
    mode: int = 0o666,
    guard: Callable[[str], contextlib.AbstractContextManager[object]] = contextlib.nullcontext,
) -> Iterator[str]:
    """The name of an empty file, which takes the place of `name` if the block succeeds.

    A file that is replaced keeps its permissions. A new one gets `mode`, less the umask.
    `guard` is entered with the temporary name for as long as a file may have it.
    """
    name = os.path.realpath(name)
    # Not tempfile, whose files only their owner may read.
    temporary = os.path.join(os.path.dirname(name), f".memdig-{os.urandom(6).hex()}.tmp")
    with guard(temporary):
        try:
            os.close(os.open(temporary, os.O_CREAT | os.O_EXCL | os.O_WRONLY, mode))
            yield temporary
            with open(temporary, "rb+") as stream:
                os.fsync(stream.fileno())
            with contextlib.suppress(OSError):
                os.chmod(temporary, stat.S_IMODE(os.stat(name).st_mode))
            os.replace(temporary, name)
        finally:
            with contextlib.suppress(OSError):
                os.unlink(temporary)
