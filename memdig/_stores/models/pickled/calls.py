"""The calls in a pickle that only make a number or bytes, and those that hide a class's name."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .numpy_dtypes import dtype_of
from .records import Blob, Named, is_a, items_of

NOT_A_VALUE = object()


def plain_value(name: str, args: Any) -> Any:
    """The result of such a call, or NOT_A_VALUE. A vocabulary has millions of them."""
    if name == "numpy.core.multiarray.scalar":
        dtype, content = items_of(args)
        if type(content) is bytes and is_a(dtype, "numpy.dtype"):
            found = dtype_of(dtype).numpy
            if found is not None and found.kind in "biufUS" and 0 < len(content) == found.itemsize:
                return np.frombuffer(content, found).item()
    elif name in ("_codecs.encode", "bytes", "bytearray"):
        match items_of(args):
            case []:
                return b""
            case [bytes() as content]:
                return content
            case [str() as text, "latin1" | "latin-1"]:
                return text.encode("latin-1")
            case [Blob() as blob, *encoding] if encoding in ([], ["latin1"], ["latin-1"]):
                blob.name = "bytearray" if name == "bytearray" else "bytes"
                blob.is_text |= bool(encoding)
                return blob
    return NOT_A_VALUE


def made_class(name: str, args: Sequence[Any]) -> str:
    """The class of what a call makes. A helper such as `_reconstructor` takes that first."""
    function = name.rpartition(".")[2]
    if function.startswith(("_", "new")) and not function.startswith("_make_"):
        first = next(iter(args), None)
        if type(first) is Named and first.name.rpartition(".")[2].lstrip("_")[:1].isupper():
            return first.name
    return name
