"""How much a footprint may grow over its baseline."""

import re
import unicodedata
from dataclasses import dataclass
from fractions import Fraction

from .._base.errors import InputError, InputTypeError
from .._model.diff_records import Comparison
from .._model.units import format_size, parse_size

_PERCENT = re.compile(r"\+?([0-9]{1,20}(?:\.[0-9]{0,20})?|\.[0-9]{1,20}) ?%")
_BARE_NUMBER = re.compile(r"[+-]?[0-9.][0-9_., ]*(?:e[+-]?[0-9]+)?", re.IGNORECASE)

_DEFAULT_SHARE = Fraction(5, 100)
# Array buffers are alike in every Python version, but strings and instances are not.
_OBJECT_SHARE = Fraction(25, 100)
_OBJECT_BYTES = 1024


@dataclass(frozen=True, kw_only=True)
class Allowance:
    """Allowed growth: a share of the baseline's total, or a number of bytes."""

    text: str
    share: Fraction = Fraction(0)
    size: int = 0
    spares_objects: bool = False

    def bytes_for(self, diff: Comparison) -> int:
        allowed = self.size + self.share * diff.before.total_bytes
        if self.spares_objects and "heap" in diff.before.by_kind:
            was, now = (side.total_bytes - side.array_bytes for side in (diff.before, diff.after))
            allowed += max(0, min(now - was, int(_OBJECT_SHARE * was) + _OBJECT_BYTES))
        return int(allowed)


DEFAULT_ALLOWANCE = Allowance(text="the default", share=_DEFAULT_SHARE, spares_objects=True)


def parse_allowance(given: object) -> Allowance:
    """Read "5%" or a size with its unit. None is the default."""
    if given is None:
        return DEFAULT_ALLOWANCE
    if not isinstance(given, str | int | float) or isinstance(given, bool):
        raise InputTypeError(
            f"allowed growth must be text, such as '5%' or '2 MB', not {type(given).__name__}"
        )
    plain = unicodedata.normalize("NFKC", str(given))
    text = " ".join("".join(c for c in plain if unicodedata.category(c) != "Cf").split())
    if percent := _PERCENT.fullmatch(text):
        return Allowance(text=f"{percent[1]}%", share=Fraction(percent[1]) / 100)
    if "%" in text:
        raise InputError(f"cannot read the allowed growth {text!r}: write it like '5%' or '2.5%'")
    if _BARE_NUMBER.fullmatch(text) and text != "0":
        raise InputError(
            f"the allowed growth {text} is ambiguous: "
            "write a percentage such as '5%', or a size with its unit such as '2 MB'"
        )
    size = parse_size(text)
    return Allowance(text=format_size(size), size=size)
