"""Reading a saved report, and saying what is wrong with JSON that is not one."""

import json
import os
from typing import Any

from .._base.errors import InputError
from .._base.files import FilePath, file_error, file_name
from .._model.records import Measurement
from .json_values import REPORT_FORMAT, REPORT_VERSION
from .records import Damage, measurement_from

# A million arrays take about a fifth of this.
LARGEST_BYTES = 1 << 30
_PIECE_BYTES = 1 << 20


class _Decoder(json.JSONDecoder):
    def decode(self, s: str, *rest: Any) -> Any:
        return super().decode(s.lstrip("\ufeff"))  # some tools add a second byte order mark


def read_saved(path: FilePath) -> Measurement:
    name = file_name(path)
    try:
        return parse_saved(_content(name), name)
    except OSError as cause:
        raise file_error("read", name, cause) from cause
    except MemoryError:
        raise InputError(f"{name} is too large for the memory that is free") from None


def _content(name: str) -> bytearray:
    with open(name, "rb") as stream:
        content, size = bytearray(), os.fstat(stream.fileno()).st_size
        # A pipe's size shows only as it is read.
        while max(size, len(content)) <= LARGEST_BYTES:
            if not (piece := stream.read(_PIECE_BYTES)):
                return content
            content += piece
    raise InputError(f"{name} is too large: the limit for a saved report is 1 GiB")


def parse_saved(content: str | bytearray, name: str) -> Measurement:
    """Read the JSON of a saved report. Errors call it `name`."""
    try:
        document = json.loads(content, cls=_Decoder)
    except RecursionError:
        raise InputError(f"{name} is not a memdig report: it is nested too deeply") from None
    except ValueError as cause:
        if "\n<<<<<<< " in getattr(cause, "doc", ""):
            raise InputError(f"{name} has an unresolved merge conflict; keep one side") from None
        raise InputError(f"{name} is truncated or damaged, and not valid JSON: {cause}") from None
    _check_format(document, name)
    try:
        return measurement_from(document)
    except Damage as damage:
        raise InputError(f"{name} is damaged: {damage}") from None


def _check_format(document: Any, name: str) -> None:
    found = document.get("format") if isinstance(document, dict) else None
    if found == "memdig-diff":
        raise InputError(f"{name} is a diff, not a memdig report")
    if found != REPORT_FORMAT:
        raise InputError(f'{name} is not a memdig report: it lacks "format": "{REPORT_FORMAT}"')
    version = document.get("version")
    if type(version) not in (int, float) or not version >= 1:
        raise InputError(f'{name} is damaged: its "version" must be a number from 1 up')
    if version > REPORT_VERSION:
        raise InputError(
            f"{name} is a version {version} report, from a newer memdig; "
            f"this one reads version {REPORT_VERSION}, so upgrade memdig"
        )
