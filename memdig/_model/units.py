"""Byte counts as text, and back."""

import math
import numbers
import re
import unicodedata
from fractions import Fraction

from .._base.errors import InputError, InputTypeError

_IEC = ("B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB", "ZiB", "YiB")
_SI = ("B", "kB", "MB", "GB", "TB", "PB", "EB", "ZB", "YB")
_FACTORS: dict[str, int] = {
    **{unit.lower(): 1024**power for power, unit in enumerate(_IEC)},
    **{unit.lower(): 1000**power for power, unit in enumerate(_SI)},
    **{unit[:2].lower(): 1024**power for power, unit in enumerate(_IEC)},
    "": 1,
    "byte": 1,
    "bytes": 1,
}
_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_SIZE = re.compile(
    rf"(?P<number>[+-]?(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})(?:e[+-]?[0-9]{{1,2}})?)"
    r" ?(?P<unit>[a-z]*)",
    re.IGNORECASE,
)
_SPACED_THOUSANDS = re.compile(r"^[0-9]{1,3}(?: [0-9]{3})+(?![0-9])")
_LONGEST_SIZE = 100


def format_size(n: float, *, si: bool = False) -> str:
    """Write a byte count with one decimal and a unit.

    Args:
        n: The number of bytes.
        si: Use kB and MB, in powers of 1000, and not KiB and MiB.

    Example:
        >>> import memdig
        >>> memdig.format_size(1536), memdig.format_size(1536, si=True)
        ('1.5 KiB', '1.5 kB')
    """
    if not _is_number(n):
        raise InputTypeError(f"a size must be a number of bytes, not {type(n).__name__}")
    if not isinstance(n, numbers.Integral) and not math.isfinite(n):
        raise InputError(f"a size must be finite, not {n}")
    count = round(n)
    sign, count = ("-" if count < 0 else ""), abs(int(count))
    step, units = (1000, _SI) if si else (1024, _IEC)
    if count < step:
        return f"{sign}{count} B"
    for power in range(1, len(units)):
        tenths = (count * 20 // step**power + 1) // 2
        if tenths < step * 10:  # judged after rounding, so that "1024.0 KiB" never shows
            break
    return f"{sign}{tenths // 10}.{tenths % 10} {units[power]}"


def parse_size(text: str | int) -> int:
    """Read a size as a number of bytes. "MB" is 10**6 and "MiB" is 2**20.

    Args:
        text: A size such as "10mb", "1.5 GiB" or "2_000", or a number of bytes.

    Example:
        >>> import memdig
        >>> memdig.parse_size("1.5 KiB")
        1536
    """
    if _is_number(text):
        text = str(text)
    if not isinstance(text, str):
        raise InputTypeError(f"a size must be text or a number, not {type(text).__name__}")
    try:
        return _read(_tidy(text))
    except InputError as cause:
        raise InputError(f"cannot read the size {text[:_LONGEST_SIZE]!r}: {cause}") from None


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _tidy(text: str) -> str:
    """Reduce every kind of space to one plain space, and drop invisible characters."""
    visible = "".join(char for char in text if unicodedata.category(char) != "Cf")
    spaced = " ".join(visible.replace("\N{MINUS SIGN}", "-").split())
    return _SPACED_THOUSANDS.sub(lambda digits: digits[0].replace(" ", ""), spaced)


def _read(text: str) -> int:
    if not text:
        raise InputError("it is empty")
    if "," in text:
        raise InputError("a comma is ambiguous; write 1.5 for a fraction and 1500 for thousands")
    match = _SIZE.fullmatch(text) if len(text) <= _LONGEST_SIZE else None
    if match is None:
        raise InputError("expected a number and a unit, such as '10 MB' or '1.5 GiB'")
    number, unit = Fraction(match["number"].replace("_", "")), match["unit"].lower()
    if number < 0:
        raise InputError("a size cannot be negative")
    if unit not in _FACTORS:
        raise InputError(_unit_problem(match["unit"]))
    if _FACTORS[unit] == 1 and (number.denominator != 1 or re.search(r"\.000$", match["number"])):
        raise InputError("a count of bytes must be a whole number; add a unit or drop the point")
    return round(number * _FACTORS[unit])


def _unit_problem(unit: str) -> str:
    for si, iec in zip(_SI[1:], _IEC[1:], strict=True):
        if unit.upper() == iec[0]:
            return f"{unit!r} is ambiguous; write {si} (powers of 1000) or {iec} (powers of 1024)"
    return f"unknown unit {unit!r}; use B, kB, MB, GB, TB or KiB, MiB, GiB, TiB"
