"""xgboost's boosters, sized from their numbers of trees and splits."""

import json
import sys
from types import FrameType
from typing import Any

import xgboost

from ..._runtime.cpython import instances
from .formula import UNKNOWN, Formula, each

# Measured with glibc's malloc. A node has its links, statistics and room for categories.
_NODE_BYTES, _TREE_BYTES, _BOOSTER_BYTES = 53, 360, 7_000
_CHANGES_TREES = {"train", "update", "boost", "reset", "load_model", "__setstate__"}


def _booster(booster: Any) -> int:
    if not instances.attributes(booster).get("handle") or _is_training():
        return UNKNOWN
    learner = json.loads(xgboost.Booster.save_config(booster))["learner"]
    model = learner["gradient_booster"]
    model = model.get("gbtree", model)  # dart wraps one
    has_vector_leaves = learner["learner_train_param"].get("multi_strategy") == "multi_output_tree"
    if "gbtree_model_param" not in model or has_vector_leaves:
        return UNKNOWN
    trees = int(model["gbtree_model_param"]["num_trees"])
    splits = sum(xgboost.Booster.get_score(booster, importance_type="weight").values())
    return int(_BOOSTER_BYTES + trees * _TREE_BYTES + (2 * splits + trees) * _NODE_BYTES)


def _is_training() -> bool:
    """xgboost has no lock, so trees cannot be counted while some thread may be adding to them."""
    frame: FrameType | None
    for frame in sys._current_frames().values():
        while frame is not None:
            is_its = str(frame.f_globals.get("__name__")).startswith("xgboost.")
            if is_its and frame.f_code.co_name in _CHANGES_TREES:
                return True
            frame = frame.f_back
    return False


FORMULAS = {"xgboost.Booster": Formula(each(_booster), holds=("handle",))}
