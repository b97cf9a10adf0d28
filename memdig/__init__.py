"""How much memory an object really holds, which part is big, and whether it grew.

(PYTEST_DONT_REWRITE: without this word, pytest warns when it starts after memdig was imported.)
"""

# Names load on first use, because pytest imports this package at every start, for its plugin.
# A public name is listed three times: for type checkers, in `_HOMES` and in `__all__`.

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from ._version import VERSION as __version__

if TYPE_CHECKING:
    from ._adapters import register
    from ._api import dig, find_arrays, sizeof
    from ._api_compare import SizeComparison, compare_sizes
    from ._api_reports import Diff, combine, diff, load
    from ._contents import Contents
    from ._diff_records import Change
    from ._errors import InexactWarning, MemdigError
    from ._magic import load_ipython_extension
    from ._mdp import dig_node, get_node_size, get_node_size_str
    from ._records import ArrayInfo, Finding, Node, Stats, Storage
    from ._report import Report
    from ._scan import scan
    from ._shrink import shrink
    from ._shrink.result import DatasetResult, ShrinkResult
    from ._units import format_size, parse_size

_HOMES = {
    "SizeComparison": "._api_compare",
    "compare_sizes": "._api_compare",
    "dig_node": "._mdp",
    "get_node_size": "._mdp",
    "get_node_size_str": "._mdp",
    "load_ipython_extension": "._magic",
    "Contents": "._contents",
    "dig": "._api",
    "find_arrays": "._api",
    "register": "._adapters",
    "sizeof": "._api",
    "ArrayInfo": "._records",
    "Change": "._diff_records",
    "Diff": "._api_reports",
    "Finding": "._records",
    "InexactWarning": "._errors",
    "MemdigError": "._errors",
    "Node": "._records",
    "Report": "._report",
    "Stats": "._records",
    "Storage": "._records",
    "combine": "._api_reports",
    "diff": "._api_reports",
    "format_size": "._units",
    "load": "._api_reports",
    "parse_size": "._units",
    "scan": "._scan",
    "shrink": "._shrink",
    "DatasetResult": "._shrink.result",
    "ShrinkResult": "._shrink.result",
}

__all__ = [
    "ArrayInfo",
    "Change",
    "Contents",
    "DatasetResult",
    "Diff",
    "Finding",
    "InexactWarning",
    "MemdigError",
    "Node",
    "Report",
    "ShrinkResult",
    "SizeComparison",
    "Stats",
    "Storage",
    "__version__",
    "combine",
    "compare_sizes",
    "diff",
    "dig",
    "dig_node",
    "find_arrays",
    "format_size",
    "get_node_size",
    "get_node_size_str",
    "load",
    "load_ipython_extension",
    "parse_size",
    "register",
    "scan",
    "shrink",
    "sizeof",
]

if not TYPE_CHECKING:  # hidden, so that type checkers still reject a misspelt name

    def __getattr__(name):
        if name == "testing":
            return _import_module(".testing", __name__)
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(_import_module(_HOMES[name], __name__), name)
        return value


def __dir__() -> list[str]:
    return sorted({*(name for name in globals() if name.startswith("__")), *__all__, "testing"})
