"""Weights that are no ordinary tensors: packed by quantisation, or absent on the meta device."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from ....._model.records import Finding
from ....._model.units import format_size
from ....._runtime.cpython import classes, instances
from ....graph.graph import Graph
from ....graph.names import Names
from ....graph.ownership import Ownership
from ....kernels.vectors import where
from ..structs import TENSOR
from ..values import untouched

# Activations are quantised too, but to quint8.
WEIGHT_DTYPES = ("qint8", "quint4x2", "quint2x4")
QUANTISED_MODULES = "torch.ao.nn."
_GATES = {"LSTM": 4, "GRU": 3}
_SMALLEST_META_DATA = 64 * 1024


def packed_count(module: Any) -> int:
    """The numbers that a quantised layer has packed, from its shape: unpacking would copy them."""
    own = instances.attributes(module)
    modules = own.get("_modules", {})
    try:
        if "_all_weight_values" in modules:
            return _recurrent_count(own)
        if "_packed_weight_ih" in own:  # a recurrent cell
            gates = _GATES.get(classes.qualname(type(module)).removesuffix("Cell"), 1)
            return _layer_count(gates, own["input_size"], own["hidden_size"], own["bias"])
        if _is_packed(packed := own.get("_packed_params")) and "kernel_size" in own:
            per_pair = math.prod(own["kernel_size"])
            weights = own["in_channels"] * own["out_channels"] // own["groups"] * per_pair
            return int(weights + _bias_count(packed))
        if "_packed_params" in modules and "num_embeddings" in own:
            return int(own["num_embeddings"] * own["embedding_dim"])
        if "_packed_params" in modules:
            packed = instances.attributes(modules["_packed_params"])["_packed_params"]
            return int(own["in_features"] * own["out_features"] + _bias_count(packed))
    except (
        KeyError,
        AttributeError,
        RuntimeError,
    ):  # a kind of layer that keeps its shape elsewhere
        pass
    return 0


def _is_packed(value: object) -> bool:
    return type(value) is torch.ScriptObject


def _bias_count(packed: Any) -> int:
    with untouched():
        return 0 if (bias := packed.bias()) is None else int(TENSOR.numel(bias))


def _recurrent_count(own: Mapping[str, Any]) -> int:
    hidden, directions = own["hidden_size"], 2 if own["bidirectional"] else 1
    inputs = [own["input_size"], *[hidden * directions] * (own["num_layers"] - 1)]
    gates = _GATES.get(own["mode"], 1)
    return directions * sum(_layer_count(gates, size, hidden, own["bias"]) for size in inputs)


def _layer_count(gates: int, inputs: int, hidden: int, has_bias: bool) -> int:
    return gates * hidden * (inputs + hidden + 2 * bool(has_bias))


def meta_tensors(graph: Graph, ownership: Ownership, names: Names) -> Iterator[Finding]:
    """One finding for them all, at the part that holds them."""
    rows = where((ownership.held == 0) & (ownership.nbytes > 0) & ownership.is_described)
    nodes, sizes, has_weights = [], dict[int, int](), False
    with untouched():
        for row, tensor in zip(rows.tolist(), graph.walk.pick(ownership.nodes[rows]), strict=True):
            if classes.is_a(tensor, torch.Tensor) and TENSOR.is_meta.__get__(tensor):
                nodes.append(int(ownership.nodes[row]))
                has_weights |= classes.is_a(tensor, torch.nn.Parameter)
                is_dense = TENSOR.layout.__get__(tensor) == torch.strided
                storage = torch._C._storage_id(tensor) if is_dense else id(tensor)
                sizes[storage] = max(sizes.get(storage, 0), int(ownership.nbytes[row]))
    if has_weights or sum(sizes.values()) >= _SMALLEST_META_DATA:
        they = "1 tensor is" if len(nodes) == 1 else f"{len(nodes):,} tensors are"
        message = (
            f"{they} on the meta device, where data takes no memory. On a real device it would "
            f"take {format_size(sum(sizes.values()))}, which is in no total or budget."
        )
        yield Finding(code="meta-device", path=names.common_path(nodes), message=message)
