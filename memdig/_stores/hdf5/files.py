"""Opening HDF5 files, finding the files that they point to, and wording HDF5's errors."""

import errno
import os
import re

import h5py

from ..._base.errors import InputError

# h5py maps the library's failures onto all of these.
HDF5_ERRORS = (OSError, RuntimeError, ValueError, KeyError, TypeError, OverflowError)


def open_file(path: str) -> h5py.File:
    """Open read-only, or raise InputError with only the reason."""
    try:
        return h5py.File(path, "r")
    except HDF5_ERRORS as error:
        if system_error(error) in (errno.EAGAIN, errno.EACCES) and "lock" in str(error):
            raise InputError("another process has it open for writing") from None
        if "open for write" in str(error):
            raise InputError(
                "it is marked as open for writing; if no program is writing it, "
                "clear the mark with 'h5clear -s'"
            ) from None
        raise InputError(f"HDF5 cannot open it: {reason(error)}") from None


def reason(error: BaseException) -> str:
    """The cause in an h5py error, which reads "Unable to do something (cause)"."""
    if number := system_error(error):
        return os.strerror(number)
    text = " ".join(str(error.args[-1] if error.args else type(error).__name__).split())
    cause = re.fullmatch(r"[^(]+ \((.+)\)", text)
    return cause[1] if cause else text


def system_error(error: BaseException) -> int | None:
    """The errno behind an error, which h5py often leaves inside the message."""
    quoted = re.search(r"errno = (\d+)", str(error))
    return getattr(error, "errno", None) or (int(quoted[1]) if quoted else None)


def locate(name: str, beside: str, prefix_variable: str) -> str | None:
    """The file that HDF5 would open for a `name` stored in the file `beside`."""
    folder = os.path.dirname(os.path.abspath(beside))
    candidates = []
    if os.path.isabs(name):
        candidates.append(name)
        name = os.path.basename(name)
    prefixes = os.environ.get(prefix_variable, "").replace("${ORIGIN}", folder).split(os.pathsep)
    folders = [*filter(None, prefixes), folder, "", os.path.dirname(os.path.realpath(beside))]
    candidates += [os.path.join(folder, name) for folder in folders]
    return next(filter(os.path.isfile, candidates), None)
