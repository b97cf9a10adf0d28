"""How much a model file may ask of memdig. docs/model-files.md states the same numbers."""

from ..._base.errors import InputError

HEADER_BYTES = 100_000_000  # the safetensors library's own limit
NESTING = 5_000
OBJECTS = 5_000_000
REFERENCES = 10_000_000
INSTRUCTIONS = 50_000_000
PATH_CHARACTERS = 200_000_000
DTYPE_FIELDS = 1_000_000
FILES = 200_000
GGUF_ENTRIES = 1_000_000
ONNX_BYTES = 2**31 - 1  # the limit of protobuf


def expanded_bytes(compressed_bytes: int) -> int:
    return max(2 << 30, 200 * compressed_bytes)


def instructions(file_bytes: int) -> int:
    """Few bytes of a compressed file can spell very many instructions."""
    return min(INSTRUCTIONS, 5_000_000 + 100 * file_bytes)


def exceeded(limit: int, what: str) -> InputError:
    return InputError(f"it has more than {limit:,} {what}, which is past memdig's limit")
