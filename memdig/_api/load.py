"""Opening a saved report."""

import os

from .._base.errors import InputError
from .._base.files import FilePath, file_error, file_name
from .report import Report


def load(path: FilePath) -> Report:
    """Open a report that `Report.save` wrote, or a baseline of the pytest plugin.

    Args:
        path: The JSON file, of at most 1 GiB. Nothing in it is run.

    Example:
        >>> import memdig, numpy as np
        >>> memdig.dig(np.zeros(1000)).save("before.json")
        >>> memdig.load("before.json").array_bytes
        8000
    """
    from .._saved.reader import read_saved
    from .._stores.formats import identify

    name = file_name(path)
    try:
        # A pipe can be read only once, so it gets no first look.
        found = identify(name) if os.path.isfile(name) else None
    except OSError as cause:
        raise file_error("read", name, cause) from cause
    if found is not None and found.name != "json":
        why = "it is not JSON" if found.name == "unknown" else found.refusal
        hint = "" if found.reader is None else "; for that, use memdig.scan"
        raise InputError(f"{name} is not a memdig report: {why}{hint}")
    return Report._of(read_saved(name))
