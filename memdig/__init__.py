"""How much memory an object really holds, which part is big, and whether it grew.

Start with `memdig.dig(obj)` for an object, or `memdig.scan(path)` for a file.

(PYTEST_DONT_REWRITE: without this word, pytest warns when it starts after memdig was imported.)
"""

# The public names are in `_public`, and load on first use: pytest imports this package at every
# start, for its plugin.

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from ._pickles import _restore as _restore
from ._version import VERSION

__version__ = VERSION
del VERSION

if TYPE_CHECKING:
    from ._public import *  # noqa: F403
else:  # hidden, so that type checkers still reject a misspelt name

    def _load():
        public = vars(_import_module("._public", __name__))
        names = {name: value for name, value in public.items() if name[0].isalpha()}
        globals().update(names, __all__=sorted([*names, "__version__"]))

    def __getattr__(name):
        if name == "testing":
            return _import_module(".testing", __name__)
        if "__all__" not in globals() and (name == "__all__" or not name.startswith("_")):
            _load()
        if name not in globals():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals()[name]

    def __dir__():
        dunders = [name for name in globals() if name.startswith("__")]
        return sorted({*dunders, *__getattr__("__all__"), "testing"})
