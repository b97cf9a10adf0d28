"""Reading and writing whole files, with errors that name the cause."""

import contextlib
import os
import stat

from ._errors import InputError, InputTypeError, MemdigError

FilePath = str | os.PathLike[str]


class FileError(MemdigError, OSError):
    """A file cannot be read or written."""


class MissingFileError(FileError, FileNotFoundError):
    """A file or its folder does not exist."""


def file_name(path: FilePath) -> str:
    if not isinstance(path, str | bytes | os.PathLike):
        raise InputTypeError(f"expected the path of a file, not {type(path).__name__}")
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
            with open(name, "wb") as stream:  # a pipe or a device must not be replaced
                stream.write(content)
        else:
            _replace(os.path.realpath(name), content)
    except BrokenPipeError:
        raise
    except OSError as cause:
        raise file_error("write", name, cause) from cause


def _replace(name: str, content: bytes) -> None:
    # Not tempfile, whose files only their owner may read.
    temporary = os.path.join(os.path.dirname(name), f".memdig-{os.urandom(6).hex()}.tmp")
    try:
        with open(temporary, "xb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        with contextlib.suppress(OSError):
            os.chmod(temporary, stat.S_IMODE(os.stat(name).st_mode))
        os.replace(temporary, name)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise
