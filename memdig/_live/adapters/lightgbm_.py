"""LightGBM's boosters, sized from their numbers of trees and splits."""

from typing import Any

import lightgbm

from ..._runtime.cpython import instances
from .formula import UNKNOWN, Formula, each

# Measured with glibc's malloc. A tree has a dozen arrays, each with an entry for each leaf.
_LEAF_BYTES, _TREE_BYTES, _FEATURE_BYTES, _BOOSTER_BYTES = 65, 830, 130, 9_000
_HANDLES = ("_handle", "handle")


def _booster(booster: Any) -> int:
    held = instances.attributes(booster)
    # One that can train on keeps histograms and scores, and a linear tree its coefficients.
    is_plain = held.get("train_set") is None and not held["params"].get("linear_tree")
    if not is_plain or not any(map(held.get, _HANDLES)):
        return UNKNOWN
    trees = lightgbm.Booster.num_trees(booster)
    splits = lightgbm.Booster.feature_importance(booster, "split", iteration=-1)
    leaves = int(splits.sum()) + trees
    return int(
        _BOOSTER_BYTES + len(splits) * _FEATURE_BYTES + trees * _TREE_BYTES + leaves * _LEAF_BYTES
    )


FORMULAS = {"lightgbm.Booster": Formula(each(_booster), holds=_HANDLES)}
