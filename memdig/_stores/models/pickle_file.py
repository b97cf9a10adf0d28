"""Pickle and joblib files, plain or compressed."""

import os

from ..._base.progress import Progress
from ..._model.units import format_size
from .parts import Part
from .pickled import parts_of
from .pickled.unpickler import Unpickler
from .streams import Stream, codec_of


def read(path: str) -> Part:
    size = os.path.getsize(path)
    with open(path, "rb") as file:
        stream = Stream(path, size, codec=codec_of(file.read(16)))
    with stream.open() as cursor, Progress("Reading") as progress:
        unpickler = Unpickler(cursor, size, progress)
        value = unpickler.load()
        extra = cursor.skip_rest()
    root = parts_of(value, unpickler, stream, cursor.position)
    if stream.codec is not None:
        expanded = f"{stream.codec.name} from {format_size(cursor.position)}"
        message = f"It is compressed with {expanded}, so a part's bytes are its rough share."
        root.notes += (("compressed", message),)
    if extra:
        message = f"{extra:,} bytes follow the pickle, perhaps more objects saved to the same file."
        root.notes += (("trailing-data", message),)
    root.file_bytes = size
    return root
