"""ONNX models, sized from their tensors' shapes. Reading `raw_data` or `ByteSize` would copy it."""

import math
from typing import Any

import onnx

from .formula import Formula, each

# Measured with protobuf's arenas, with names of ordinary length.
_MODEL_BYTES, _NODE_BYTES, _ATTRIBUTE_BYTES, _TENSOR_BYTES, _VALUE_BYTES = 2_000, 330, 200, 250, 350
_LISTS = {"float_data": 4, "int32_data": 4, "int64_data": 8, "double_data": 8, "uint64_data": 8}
_TWO_TO_A_BYTE = ("INT4", "UINT4", "FLOAT4E2M1")


def _tensor(tensor: Any) -> int:
    size = _TENSOR_BYTES + sum(len(getattr(tensor, name)) * item for name, item in _LISTS.items())
    if tensor.HasField("raw_data"):
        is_packed = onnx.TensorProto.DataType.Name(tensor.data_type) in _TWO_TO_A_BYTE
        item = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
        size += math.prod(tensor.dims) * item // (2 if is_packed else 1)
    return int(size)


def _attribute(attribute: Any) -> int:
    tensors = [*attribute.tensors, *([attribute.t] if attribute.HasField("t") else [])]
    graphs = [*attribute.graphs, *([attribute.g] if attribute.HasField("g") else [])]
    # Tree ensembles and vocabularies are kept as lists.
    lists = 4 * len(attribute.floats) + 8 * len(attribute.ints) + 32 * len(attribute.strings)
    return _ATTRIBUTE_BYTES + lists + sum(map(_tensor, tensors)) + sum(map(_graph, graphs))


def _nodes(nodes: Any) -> int:
    return sum(_NODE_BYTES + sum(map(_attribute, node.attribute)) for node in nodes)


def _graph(graph: Any) -> int:
    values = len(graph.input) + len(graph.output) + len(graph.value_info)
    sparse = [
        part for tensor in graph.sparse_initializer for part in (tensor.values, tensor.indices)
    ]
    tensors = sum(map(_tensor, [*graph.initializer, *sparse]))
    return values * _VALUE_BYTES + tensors + _nodes(graph.node)


def _model(model: Any) -> int:
    functions = sum(_nodes(function.node) for function in model.functions)
    return _MODEL_BYTES + functions + _graph(model.graph)


FORMULAS = {"onnx.ModelProto": Formula(each(_model))}
