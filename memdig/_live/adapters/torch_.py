"""torch tensors, modules, optimisers and autograd graphs."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from ..._introspect import classes, instances
from ..._introspect.ndarrays import Array, byte_range
from ..._introspect.references import attribute_references, attribute_steps, is_name
from .contents import Buffer, Contents
from .native import ndarray_over
from .torch_storage import memory_of

SMALL = (
    "torch._C.Generator",
    "torch.device",
    "torch.dtype",
    "torch.finfo",
    "torch.iinfo",
    "torch.layout",
    "torch.memory_format",
    "torch.qscheme",
    "torch.Size",
)

# What torch's C++ objects take besides the data, as measured with glibc's malloc.
_TENSOR_BYTES, _STORAGE_BYTES, _AUTOGRAD_NODE_BYTES = 200, 130, 600

_TENSOR = torch._C.TensorBase
_COMPRESSED_ROWS = ("crow_indices", "col_indices", "values")
_COMPRESSED_COLUMNS = ("ccol_indices", "row_indices", "values")
_SPARSE_PARTS = {
    torch.sparse_coo: ("_indices", "_values"),
    torch.sparse_csr: _COMPRESSED_ROWS,
    torch.sparse_bsr: _COMPRESSED_ROWS,
    torch.sparse_csc: _COMPRESSED_COLUMNS,
    torch.sparse_bsc: _COMPRESSED_COLUMNS,
}
_REGISTRIES = ("_parameters", "_buffers", "_modules")
_OPAQUE_NODES = ("CopySlices", "CppFunction")


def _get(tensor: Any, name: str) -> Any:
    """A property of the base class, whatever a subclass has put over it."""
    return getattr(_TENSOR, name).__get__(tensor)


def _tensor(tensor: Any) -> Contents:
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch(), torch.no_grad():
        layout, base = _get(tensor, "layout"), _get(tensor, "_base")
        parts = [getattr(_TENSOR, name)(tensor) for name in _SPARSE_PARTS.get(layout, ())]
        buffers: list[Buffer] = []
        lenders: list[Array] = []
        for part in parts or [tensor]:
            claimed, lent = memory_of(_TENSOR.untyped_storage(part), torch._C._data_address(part))
            buffers += claimed
            lenders += lent
        has_grad = _get(tensor, "is_leaf") or _get(tensor, "retains_grad")
        dtype = str(_get(tensor, "dtype")).removeprefix("torch.")
        if parts:
            dtype += f" {str(layout).removeprefix('torch.')}"
        return Contents(
            children=[
                (".grad", _get(tensor, "grad") if has_grad else None),
                *attribute_references(tensor),
            ],
            internals={
                ".grad_fn": _get(tensor, "grad_fn"),
                "._backward_hooks": _get(tensor, "_backward_hooks"),
            },
            buffers=buffers,
            backing=[*lenders, base],
            overhead=_TENSOR_BYTES + (_STORAGE_BYTES if base is None else 0),
            sealed=True,
            shape=(_TENSOR.numel(tensor),) if _get(tensor, "is_nested") else _TENSOR.size(tensor),
            dtype=dtype,
            nbytes=sum(_TENSOR.numel(p) * _TENSOR.element_size(p) for p in parts or [tensor]),
            is_view=base is not None or bool(lenders),
            read=partial(_numbers, tensor, dtype) if buffers or lenders else None,
        )


def _numbers(tensor: Any, dtype: str) -> Array | None:
    """`.numpy()` would stop the storage from ever being resized."""
    with torch._C.DisableTorchFunction():
        if not _get(tensor, "is_cpu") or _TENSOR.is_conj(tensor) or _TENSOR.is_neg(tensor):
            return None
        numpy_dtype = np.dtype(dtype)
        if numpy_dtype.kind not in "biufc" or not math.prod(shape := _TENSOR.size(tensor)):
            return None
        offset = _TENSOR.storage_offset(tensor) * numpy_dtype.itemsize
        strides = [stride * numpy_dtype.itemsize for stride in _TENSOR.stride(tensor)]
        start = torch._C._data_address(tensor) + offset
        view = ndarray_over(tensor, start, shape, numpy_dtype, strides)
        # A storage can be shrunk under its tensor, as sharded training does.
        fits = offset + byte_range(view)[1] <= _TENSOR.untyped_storage(tensor).nbytes()
        return view if fits else None


def _storage(storage: Any) -> Contents:
    buffers, lenders = memory_of(storage)
    return Contents(buffers=buffers, backing=lenders, overhead=_STORAGE_BYTES)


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
    return Contents(internals=attribute_references(optimizer), sealed=True)


def autograd_adapter(cls: type) -> Callable[[Any], Contents] | None:
    """Each operation has a class of its own, with a getter for each tensor that it saves."""
    if classes.lookup(cls, "next_functions") is classes.MISSING:
        return None
    native = classes.namespace(classes.native_base(cls))
    return partial(_autograd_node, [name for name in native if name.startswith("_raw_saved_")])


def _autograd_node(saved_names: list[str], node: Any) -> Contents:
    native = classes.namespace(classes.native_base(type(node)))
    children: list[tuple[str, object]] = []
    for name in saved_names:
        try:
            saved = native[name].__get__(node)  # `_saved_*` would fire the user's hooks
        except RuntimeError:  # freed by backward()
            continue
        step = ".saved_tensors" if name == "_raw_saved_tensors" else f".{name.removeprefix('_raw')}"
        if isinstance(saved, tuple):
            children += [(f"{step}[{at}]", each.data) for at, each in enumerate(saved)]
        else:
            children.append((step, saved.data))
    inputs = enumerate(native["next_functions"].__get__(node))
    children += [(f".next_functions[{at}][0]", earlier) for at, (earlier, _) in inputs]
    if "variable" in native:
        children.append((".variable", node.variable))
    is_opaque = classes.qualname(type(node)) in _OPAQUE_NODES
    return Contents(
        children=[*children, *attribute_references(node)],
        overhead=_AUTOGRAD_NODE_BYTES,
        sealed=True,
        estimate="It does not show the tensors that it saved for backward." if is_opaque else None,
    )


ADAPTERS = {
    "torch.Tensor": _tensor,
    "torch.UntypedStorage": _storage,
    "torch.nn.Module": _module,
    "torch.optim.Optimizer": _optimizer,
}
