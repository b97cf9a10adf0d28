"""Where `shrink` may write, so that nothing is lost."""

import contextlib
import os
from collections.abc import Iterator

from .._base.errors import InputError
from .._base.files import replacing
from .janitor import removed_on_death


def _check(source: str, dest: str, overwrite: bool) -> None:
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
        raise InputError("it already exists; replace it with --force, or overwrite=True")


@contextlib.contextmanager
def writing(source: str, dest: str, overwrite: bool) -> Iterator[str]:
    """A temporary file beside `dest`, which takes its place if the block succeeds."""
    _check(source, dest, overwrite)
    mode = os.stat(source).st_mode & 0o666 | 0o600  # a private source must not get a public copy
    with replacing(dest, mode, removed_on_death) as temporary:
        yield temporary
        _check(source, dest, overwrite)  # something may have taken the name meanwhile
