"""What the tensors in a checkpoint are for. A state dict does not say, so names have to."""

import re

from .parts import Part

_OPTIMIZER_STEPS = ({"['state']", "['param_groups']"}, {".state", ".param_groups"})
_OPTIMIZER = re.compile(r"optimi[sz]er(?![a-z])|exp_avg|momentum_buffer")
_QUANTISED = re.compile(r"_packed_params|_all_weight_values")
_WEIGHT = re.compile(r"(weight|bias)\w*('\])?$")
_MODEL = re.compile(r"model|state_dict|weights|param|\bnet|\bema\b", re.IGNORECASE)
_GRADIENTS = re.compile(r"grad(ient)?s?('\])?$", re.IGNORECASE)
_BUFFER = re.compile(r"(running_mean|running_var|inv_freq|\battn\.(masked_)?bias)('\])?$")
_NEVER_TRAINED = ("bool", "int64")
_MOST_OPTIMIZER_MEMBERS = 64

STATE_DICT = "state dict"


def is_optimizer(part: Part) -> bool:
    if not 2 <= len(part.members) <= _MOST_OPTIMIZER_MEMBERS:
        return False
    steps = {step for step, _ in part.members}
    return any(wanted <= steps for wanted in _OPTIMIZER_STEPS)


def role_of(part: Part, step: str, inherited: str | None) -> str | None:
    """One of ROLES for a tensor. What a container gets, its members inherit."""
    if part.role is not None:
        return part.role
    if (array := part.array) is not None:
        if not array.is_tensor:
            return None
        if _OPTIMIZER.search(step):
            return "optimizer"
        if inherited != STATE_DICT:
            return inherited
        return "buffers" if array.dtype in _NEVER_TRAINED or _BUFFER.search(step) else "parameters"
    if not part.members or inherited in ("optimizer", "gradients", "parameters"):
        return inherited
    if is_optimizer(part) or _OPTIMIZER.search(step):
        return "optimizer"
    if _QUANTISED.search(step):
        return "parameters"
    names = [name for name, member in part.members if member.array and member.array.is_tensor]
    if names and _GRADIENTS.search(step):
        return "gradients"
    keys = names if part.has_bare_names else [name for name in names if name.startswith("['")]
    is_state_dict = keys and (
        any(map(_WEIGHT.search, keys))
        or _MODEL.search(step)
        or any(name == "._metadata" for name, _ in part.members)
    )
    return STATE_DICT if is_state_dict else None
