"""Writing a file so that it appears whole or not at all."""

import contextlib
import os
import stat
from collections.abc import Iterator

from .._base.errors import InputError
from .._base.files import temporary_beside

_EXISTS = "it already exists; replace it with --force, or overwrite=True"


def check(source: str, dest: str, overwrite: bool) -> None:
    """Raise InputError, saying only why, if `dest` may not be written."""
    if not os.path.basename(dest):
        raise InputError("it names a folder; give the new file's name")
    if not os.path.lexists(dest):
        return
    if os.path.exists(dest):
        if os.path.samefile(source, dest):
            raise InputError("it is the source itself; choose another name")
        if not os.path.isfile(dest):
            raise InputError("it is not a regular file; give the new file's name")
    if not overwrite:
        raise InputError(_EXISTS)


@contextlib.contextmanager
def replacing(source: str, dest: str, overwrite: bool) -> Iterator[str]:
    """A temporary file beside `dest`, which takes its place if the block succeeds."""
    dest = os.path.realpath(dest)
    with temporary_beside(dest) as temporary:
        # A private source must not get a public copy.
        mode = stat.S_IMODE(os.stat(source).st_mode) & 0o666 | 0o600
        os.close(os.open(temporary, os.O_CREAT | os.O_EXCL | os.O_WRONLY, mode))
        yield temporary
        with open(temporary, "rb+") as stream:
            os.fsync(stream.fileno())
        if os.path.exists(dest):
            if not overwrite:  # it appeared while we worked
                raise InputError(_EXISTS)
            os.chmod(temporary, stat.S_IMODE(os.stat(dest).st_mode))
        os.replace(temporary, dest)
