"""Pickle and joblib files: plain, compressed, or alone in a zip archive."""

import os

from ..._base.progress import Progress
from ..._model.units import format_size
from ..request import Source
from .archives import Archive
from .parts import Part
from .pickled import parts_of
from .pickled.unpickler import Unpickler
from .streams import Stream, codec_of


def read(source: Source) -> Part:
    size = os.path.getsize(source.path)
    with open(source.path, "rb") as file:
        head = file.read(16)
    if head.startswith(b"PK"):
        archive = Archive(source.path)
        stream = archive.stream(*archive.members.values())
    else:
        stream = Stream(source.path, size, codec=codec_of(head))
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
