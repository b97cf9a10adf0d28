"""Writing the smallest faithful file: a rewrite where one is possible and pays, or else a copy."""

import os
import shutil
from collections import defaultdict
from collections.abc import Mapping

import h5py

from .._base.progress import Progress
from .._stores.hdf5.files import HDF5_ERRORS, reason, system_error
from .plan import CannotRewrite, Options, Outcome
from .rewrite import file_versions, rewrite


def write_smallest(
    source: h5py.File, path: str, options: Options, logical_bytes: int
) -> tuple[Mapping[str, Outcome], list[str]]:
    """Returns what became of each dataset, and notes on the file. Raises OSError for the disk."""
    outcomes: Mapping[str, Outcome] = {}
    for version in file_versions(source):
        try:
            with Progress("Shrinking", logical_bytes) as progress:
                outcomes = rewrite(source, path, options, version, progress)
        except (CannotRewrite, *HDF5_ERRORS) as error:
            if number := system_error(error):
                raise OSError(number, os.strerror(number)) from None
            cause = error if isinstance(error, CannotRewrite) else reason(error)
            why = f"it cannot be rewritten without loss: {cause}"
            continue
        converted = any(outcome.action == "converted" for outcome in outcomes.values())
        if converted or os.path.getsize(path) < os.path.getsize(source.filename):
            return outcomes, []
        why = "rewriting would not make it smaller"
        break
    shutil.copyfile(source.filename, path)
    copied = {name: outcome for name, outcome in outcomes.items() if outcome.action == "copied"}
    whole = defaultdict(lambda: Outcome("copied", "with the whole file"), copied)
    return whole, [f"The file was copied as it is, because {why}."]
