"""What a model's bytes are for, in the words of those who train it."""

from ..._model.records import Measurement
from ..._model.units import format_size

_NARROW_BITS = (16, 8)


def role_lines(report: Measurement, *, si: bool) -> list[str]:
    if not report.by_role:
        return []
    roles = (f"{role} {format_size(size, si=si)}" for role, size in report.by_role.items() if size)
    return [f"By role: {', '.join(roles)}", *_what_if(report, si)]


def _what_if(report: Measurement, si: bool) -> list[str]:
    """It is no saving that memdig vouches for: fewer bits change a model's results."""
    count, now = report.parameter_count or 0, report.by_role.get("parameters", 0)
    sizes = [
        f"{format_size(size, si=si)} in {bits} bits"
        for bits in _NARROW_BITS
        if (size := count * bits // 8) > 0 and (size <= now * 3 // 4 or not now)
    ]
    return [f"The {count:,} parameters would take {' or '.join(sizes)}."] if sizes else []
