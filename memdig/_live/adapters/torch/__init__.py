"""torch's modules and optimisers, the table of its adapters, and its hooks into the rest."""

import torch

from ...._runtime.cpython import classes, instances
from ...._runtime.cpython.references import (
    attribute_references,
    attribute_steps,
    is_name,
    item_references,
    member_references,
)
from ..batch import Batched
from ..contents import Contents
from .autograd import autograd_adapter as autograd_adapter
from .autograd import describe_saved_tensor
from .report import TorchExtension
from .storage import describe_storage
from .tensors import describe_tensors
from .tensors import owned_buffers as owned_buffers

EXTENSION = TorchExtension
PICKLES_WHOLE_BUFFERS = "torch."  # how the names of such types start
# A storage's C++ object keeps its Python object for as long as any tensor needs the storage.
KEPT_BY_NATIVE_CODE = "torch._C.StorageBase"

SMALL = (
    "torch.device",
    "torch.dtype",
    "torch.finfo",
    "torch.iinfo",
    "torch.layout",
    "torch.memory_format",
    "torch.qscheme",
    "torch.Size",
)

_REGISTRIES = ("_parameters", "_buffers", "_modules")
_NOTHING = Contents(sealed=True)
_GENERATOR_BYTES = 2640  # the state of a Mersenne Twister


def _module(module: object) -> Contents:
    cls, others = type(module), instances.attributes(module)
    children, overhead = [], 0
    for registry in _REGISTRIES:
        if classes.is_a(others.get(registry), dict):
            members = others.pop(registry)
            overhead += members.__sizeof__() + instances.header_bytes(type(members))
            named = enumerate(list(members.items()))
            children += [
                (_member_step(cls, registry, at, name), part) for at, (name, part) in named
            ]
    children += zip(attribute_steps(cls, others), others.values(), strict=True)
    children += [*member_references(module), *item_references(module)]
    return Contents(children=children, overhead=overhead, sealed=True)


def _member_step(cls: type, registry: str, position: int, name: str) -> str:
    nn = torch.nn
    if issubclass(cls, nn.ModuleDict | nn.ParameterDict):
        return f"[{name!r}]"
    if is_name(name) and classes.lookup(cls, name) is classes.MISSING:
        return f".{name}"
    if name.isdigit() and issubclass(cls, nn.Sequential | nn.ModuleList | nn.ParameterList):
        return f"[{position}]"
    return f".{registry}[{name!r}]"


def _optimizer(optimizer: object) -> Contents:
    """Its references come last, so that a parameter is named through its model."""
    internals = [*attribute_references(optimizer), *member_references(optimizer)]
    return Contents(internals=internals, sealed=True)


def _operator(operator: object) -> Contents:
    """One of `torch.ops`, which belong to the program."""
    return _NOTHING


ADAPTERS = {
    "torch.Tensor": Batched(describe_tensors),
    "torch.Generator": lambda generator: Contents(overhead=_GENERATOR_BYTES),
    "torch._ops.OperatorBase": _operator,
    "torch._ops.OpOverloadPacket": _operator,
    "torch.UntypedStorage": describe_storage,
    "torch.nn.Module": _module,
    "torch.optim.Optimizer": _optimizer,
    "torch._C._autograd.SavedTensor": describe_saved_tensor,
}
