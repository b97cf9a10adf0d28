"""Pillow images. One that has been opened but not loaded holds no pixels, and stays so."""

from dataclasses import replace
from typing import Any

from ..._introspect import classes, instances
from ..._introspect.memory import WORD, try_words
from ..._introspect.references import attribute_references
from .contents import BORROWED, Contents
from .native import capsule_name, capsule_pointer

_STRUCT_WORDS = 10


def _row_bytes(pixels: Any) -> int:
    """Pixels of several bands are padded to four bytes."""
    mode = pixels.mode
    size = 1 if mode in ("1", "L", "P") else 2 if mode.startswith("I;16") else 4
    return int(pixels.size[0] * size)


def describe_pixels(pixels: Any) -> Contents:
    height = pixels.size[1]
    return Contents(buffers=[(None, height * _row_bytes(pixels), "heap")], overhead=height * WORD)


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
        overhead=height * WORD,
        is_view=True,
        sealed=True,
    )


ADAPTERS = {"PIL.Image.Image": _image}
