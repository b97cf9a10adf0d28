"""The tensors in an ONNX model, for its file and for a loaded one. Listing them copies no data."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import onnx

# A smaller constant is part of the graph, as a shape or an axis is.
_SMALLEST_CONSTANT = 1024
_POINTER_BYTES = 8
_LISTS = {"floats": ("float32", 4), "ints": ("int64", 8), "strings": ("object", _POINTER_BYTES)}
_PACKED_BITS = {"INT2": 2, "UINT2": 2, "INT4": 4, "UINT4": 4, "FLOAT4E2M1": 4}
_PACKED_BITS |= {"FLOAT6E2M3": 6, "FLOAT6E3M2": 6}


class Tensor(NamedTuple):
    """Its data is in `protos`: one TensorProto, the two of a sparse one, or an attribute's list."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    nbytes: int
    protos: tuple[Any, ...]
    is_listed: bool = True


def tensors_in(model: Any) -> Iterator[Tensor]:
    """Raises LookupError for a type that onnx does not know, and ValueError for a bad shape."""
    for scope in scopes(model):
        if isinstance(scope, onnx.GraphProto):
            yield from (_dense(each.name, each) for each in scope.initializer)
            yield from (_sparse(each.values.name, each) for each in scope.sparse_initializer)
        for node in scope.node:
            for attribute in node.attribute:
                for tensor in _constants(name_of(node, attribute), attribute):
                    yield tensor._replace(is_listed=tensor.nbytes >= _SMALLEST_CONSTANT)


def scopes(model: Any) -> list[Any]:
    """The graphs and functions, with the graphs of their branches and loops."""
    found = [model.graph, *model.functions]
    found += [
        graph for each in model.training_info for graph in (each.initialization, each.algorithm)
    ]
    for scope in found:  # grows as subgraphs are met
        for node in scope.node:
            for attribute in node.attribute:
                found += [attribute.g] if attribute.HasField("g") else attribute.graphs
    return found


def name_of(node: Any, attribute: Any) -> str:
    output = node.output[0] if node.output else ""
    if node.op_type == "Constant":
        return _text(output)
    return f"{_text(node.name or output)}.{_text(attribute.name)}"


def data_bytes(proto: Any) -> int:
    """What a TensorProto's elements take side by side."""
    name, count = onnx.TensorProto.DataType.Name, math.prod(_shape(proto))
    itemsize = onnx.helper.tensor_dtype_to_np_dtype(proto.data_type).itemsize
    return int(-(-count * _PACKED_BITS.get(name(proto.data_type), 8 * itemsize) // 8))


def _constants(name: str, attribute: Any) -> Iterator[Tensor]:
    if attribute.HasField("t"):
        yield _dense(name, attribute.t)
    if attribute.HasField("sparse_tensor"):
        yield _sparse(name, attribute.sparse_tensor)
    for at, each in enumerate(attribute.tensors):
        yield _dense(f"{name}.{at}", each)
    # Tree ensembles, linear models and vocabularies are kept as lists.
    for field, (dtype, itemsize) in _LISTS.items():
        if count := len(getattr(attribute, field)):
            yield Tensor(name, (count,), dtype, count * itemsize, (attribute,))


def _dense(name: str, proto: Any) -> Tensor:
    dtype = onnx.helper.tensor_dtype_to_np_dtype(proto.data_type).name
    return Tensor(_text(name), _shape(proto), dtype, data_bytes(proto), (proto,))


def _sparse(name: str, proto: Any) -> Tensor:
    values = _dense(name, proto.values)
    nbytes = values.nbytes + data_bytes(proto.indices)
    protos = proto.values, proto.indices
    return Tensor(values.name, _shape(proto), f"{values.dtype} sparse_coo", nbytes, protos)


def _shape(proto: Any) -> tuple[int, ...]:
    if len(shape := tuple(proto.dims)) > 64 or min(shape, default=0) < 0:
        raise ValueError("a shape has a negative side, or too many")
    return shape


def _text(name: str | bytes) -> str:
    """protobuf gives bytes for a name that is not UTF-8."""
    return name if isinstance(name, str) else name.decode("utf-8", "backslashreplace")
