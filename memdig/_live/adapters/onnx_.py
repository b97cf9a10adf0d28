"""ONNX models, sized from their tensors' shapes. Reading `raw_data` or `ByteSize` would copy it."""

from typing import Any

import onnx

from ..._values.onnx_tensors import data_bytes, scopes, tensors_in
from .contents import Contents

# Measured with protobuf's arenas, with names of ordinary length.
_MODEL_BYTES, _NODE_BYTES, _ATTRIBUTE_BYTES, _TENSOR_BYTES, _VALUE_BYTES = 2_000, 330, 200, 250, 350
_ITEM_BYTES = {
    **dict.fromkeys(("float_data", "int32_data", "floats"), 4),
    **dict.fromkeys(("int64_data", "double_data", "uint64_data", "ints"), 8),
    **dict.fromkeys(("string_data", "strings"), 32),
}


def _held_bytes(proto: Any) -> int:
    """Of a tensor, or of an attribute's list. External data that was not loaded takes none."""
    listed = sum(len(getattr(proto, name, ())) * size for name, size in _ITEM_BYTES.items())
    is_raw = isinstance(proto, onnx.TensorProto) and proto.HasField("raw_data")
    return data_bytes(proto) if is_raw else listed


def _model(model: Any) -> Contents:
    rows, overhead = [], _MODEL_BYTES
    for scope in scopes(model):
        overhead += _VALUE_BYTES * (len(scope.input) + len(scope.output))
        overhead += _VALUE_BYTES * len(getattr(scope, "value_info", ()))
        overhead += sum(_NODE_BYTES + _ATTRIBUTE_BYTES * len(node.attribute) for node in scope.node)
    for tensor in tensors_in(model):
        held = sum(map(_held_bytes, tensor.protos))
        overhead += _TENSOR_BYTES * sum(isinstance(p, onnx.TensorProto) for p in tensor.protos)
        if not tensor.is_listed:
            overhead += held
            continue
        row = Contents(
            type="onnx.TensorProto",
            shape=tensor.shape,
            dtype=tensor.dtype,
            nbytes=tensor.nbytes,
            buffers=[(None, held, "heap")],
        )
        rows.append((f"<{tensor.name}>", row))
    return Contents(
        children=rows,
        overhead=overhead,
        estimate="Its native memory is worked out from its tensors' shapes.",
    )


ADAPTERS = {"onnx.ModelProto": _model}
