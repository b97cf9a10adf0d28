"""How much memory an object really holds, which part is big, and whether it grew."""

from ._errors import InexactWarning, MemdigError
from ._records import ArrayInfo, Finding, Node, Stats, Storage
from ._report import Report
from ._units import format_size, parse_size
from ._version import VERSION as __version__

__all__ = [
    "ArrayInfo",
    "Finding",
    "InexactWarning",
    "MemdigError",
    "Node",
    "Report",
    "Stats",
    "Storage",
    "__version__",
    "format_size",
    "parse_size",
]
