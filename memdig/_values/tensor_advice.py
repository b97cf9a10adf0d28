"""Which changes to a torch tensor leave training as it was. `role` is one of ROLES."""

from typing import Any

import numpy as np

from .._model.records import Stats


def may_share(role: str, stats: Stats | None) -> bool:
    """Training writes in place to every tensor that has a role, so equal ones soon differ.

    A tensor that is filled with one value is most likely waiting to be written to as well.
    """
    return role == "other" and stats is not None and stats.min != stats.max


def may_narrow(role: str, dtype: np.dtype[Any], stats: Stats | None, *, in_training: bool) -> bool:
    """torch wants indices and labels in int64, and a model's inputs in the type of its weights."""
    return may_share(role, stats) and dtype.kind == "f" and not in_training
