"""Pillow images. One that has been opened but not loaded holds no pixels, and stays so."""

from typing import Any

from .._contents import BORROWED, Contents
from .._introspect import classes, instances
from .._introspect.memory import WORD, try_words
from .native import capsule_pointer

_STRUCT_WORDS = 10


def _row_bytes(pixels: Any) -> int:
    """Pixels of several bands are padded to four bytes."""
    mode = pixels.mode
    size = 1 if mode in ("1", "L", "P") else 2 if mode.startswith("I;16") else 4
    return int(pixels.size[0] * size)


def describe_pixels(pixels: Any) -> Contents:
    height, row_bytes = pixels.size[1], _row_bytes(pixels)
    kind = BORROWED if getattr(pixels, "readonly", False) else "heap"
    address = _first_row(pixels, row_bytes) if kind == BORROWED and height > 1 else None
    return Contents(buffers=[(address, height * row_bytes, kind)], overhead=height * WORD)


def _first_row(pixels: Any, row_bytes: int) -> int | None:
    """Where an image made from an array has its pixels, from its C struct's table of rows."""
    for field in try_words(capsule_pointer(pixels.ptr, b"Pillow Imaging"), _STRUCT_WORDS) or ():
        first, second = try_words(field, 2) or (0, 0)
        if second - first == row_bytes:
            return first
    return None


def _image(image: object) -> Contents:
    parts = instances.attributes(image)
    pixels: Any = parts.get("_im", parts.get("im"))
    if classes.qualname(type(pixels)) != "ImagingCore":
        return Contents()
    width, height = pixels.size
    return Contents(
        backing=[pixels],
        shape=(height, width),
        dtype=pixels.mode,
        nbytes=height * _row_bytes(pixels),
    )


ADAPTERS = {"PIL.Image.Image": _image}
