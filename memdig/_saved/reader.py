"""Opening a saved report, and saying what is wrong with a file that is not one."""

import json
import re
from typing import Any

from .._base.errors import InputError
from .._base.files import FilePath, file_error, file_name
from .._model.records import Measurement
from .json_values import REPORT_FORMAT, REPORT_VERSION
from .records import Damage, measurement_from

_HEAD_BYTES = 1024
_CONFLICT = re.compile(r"^<{7} ", re.MULTILINE)


def looks_saved(head: bytes) -> bool:
    """Whether a file that starts with `head` may be JSON, in any Unicode encoding."""
    return head.decode(json.detect_encoding(head), "replace").lstrip("\ufeff \t\r\n")[:1] in "{["


def read_saved(path: FilePath) -> Measurement:
    name = file_name(path)
    try:
        with open(name, "rb") as stream:
            content = stream.read(_HEAD_BYTES)
            if not looks_saved(content):  # it may be huge, so read no further
                raise InputError(f"{name} is not a memdig report: {_what_it_is(content)}")
            content += stream.read()
    except OSError as cause:
        raise file_error("read", name, cause) from cause
    return parse_saved(_decode(content, name), name)


def parse_saved(text: str, name: str) -> Measurement:
    """Read the text of a saved report. Errors call it `name`."""
    document = _parse_json(text, name)
    _check_format(document, name)
    try:
        return measurement_from(document)
    except Damage as damage:
        raise InputError(f"{name} is damaged: {damage}") from None


def _what_it_is(head: bytes) -> str:
    if head.startswith((b"\x89HDF", b"\x93NUMPY", b"PK")):
        return "it is not JSON; for HDF5, .npy and .npz files use memdig.scan"
    if head.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer; run `git lfs pull`"
    if head.startswith(b"<<<<<<< "):
        return "it has an unresolved merge conflict"
    return "it is not JSON"


def _decode(content: bytes, name: str) -> str:
    encoding = json.detect_encoding(content)
    try:
        return content.decode(encoding).lstrip("\ufeff")
    except UnicodeDecodeError as cause:
        cut_off = "truncated" in cause.reason or "end of data" in cause.reason
        problem = "is truncated" if cut_off else "is damaged or in an unknown encoding"
        raise InputError(f"{name} {problem}: byte {cause.start} is not {encoding}") from None


def _parse_json(text: str, name: str) -> Any:
    if not text.strip():
        raise InputError(f"{name} is empty, so it is not a memdig report")
    try:
        return json.loads(text)
    except RecursionError:
        raise InputError(f"{name} is not a memdig report: it is nested too deeply") from None
    except json.JSONDecodeError as cause:
        raise InputError(f"{name} {_json_problem(text, cause)}") from None
    except ValueError:
        raise InputError(f"{name} is not a memdig report: a number in it is too long") from None


def _json_problem(text: str, cause: json.JSONDecodeError) -> str:
    if _CONFLICT.search(text):
        return "has an unresolved merge conflict; keep one side, or save it again"
    in_last_word = re.fullmatch(r"[\w.+\\-]*[\s\0]*", text[cause.pos :])
    if cause.msg != "Extra data" and (in_last_word or cause.msg.startswith("Unterminated")):
        return f"is truncated: the JSON breaks off in line {cause.lineno}"
    return f"is not valid JSON: {cause.msg} (line {cause.lineno}, column {cause.colno})"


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
