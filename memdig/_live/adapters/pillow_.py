"""Pillow images. One that has been opened but not loaded holds no pixels, and stays so."""

from dataclasses import replace
from typing import Any

from ..._runtime.cpython import classes, instances
from ..._runtime.cpython.references import attribute_references
from ..._runtime.memory import WORD, try_words
from .contents import BORROWED, Contents
from .native import capsule_name, capsule_pointer

_STRUCT_WORDS = 10
_STRUCT_BYTES, _PALETTE_BYTES = 220, 1070  # as measured with glibc's malloc


def _row_bytes(pixels: Any) -> int:
    """Pixels of several bands are padded to four bytes."""
    mode = pixels.mode
    size = 1 if mode in ("1", "L", "P") else 2 if mode.startswith("I;16") else 4
    return int(pixels.size[0] * size)


def describe_pixels(pixels: Any) -> Contents:
    size = pixels.size[1] * _row_bytes(pixels)
    return Contents(buffers=[(None, size, "heap")], overhead=_overhead(pixels))


def _overhead(pixels: Any) -> int:
    """Its C struct, a pointer to each row, and any palette."""
    return int(_STRUCT_BYTES + pixels.size[1] * WORD + _PALETTE_BYTES * (pixels.mode[0] == "P"))


def _first_row(pixels: Any, row_bytes: int) -> int | None:
    """Where an image made from an array has its pixels, from its C struct's table of rows."""
    capsule = getattr(pixels, "ptr", None)  # Pillow 11 replaced `id` with it
    is_capsule = classes.qualname(type(capsule)) == "PyCapsule"
    struct = capsule_pointer(capsule, capsule_name(capsule)) if is_capsule else pixels.id
    for field in try_words(struct, _STRUCT_WORDS) or ():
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
    size = height * _row_bytes(pixels)
    row = Contents(backing=[pixels], shape=(height, width), dtype=pixels.mode, nbytes=size)
    if not parts.get("_readonly", parts.get("readonly")):
        return row
    # It was made over an array, a buffer or a file mapping, and has no pixels of its own.
    return replace(
        row,
        children=attribute_references(image, without=["_im", "im"]),
        backing=[],
        buffers=[(_first_row(pixels, _row_bytes(pixels)), size, BORROWED)],
        overhead=_overhead(pixels),
        is_view=True,
        sealed=True,
    )


ADAPTERS = {"PIL.Image.Image": _image}
