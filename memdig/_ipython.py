"""The `%dig` magic of IPython."""

import re
from typing import Any

from ._api.objects import dig
from ._api.report import Report
from ._live.walk.plans import facts_about
from ._live.walk.scope import Scope
from ._render.terminal import Text
from ._render.variables import variables_table

_NOT_THE_USERS = re.compile(r"__.*|_|_i{1,3}|_i?[0-9]+")


def load_ipython_extension(ipython: Any) -> None:
    """Called by `%load_ext memdig`."""

    def dig_magic(line: str) -> Report | str:
        """`%dig expr` reports on an object. A bare `%dig` ranks your variables by retained size."""
        if line.strip():
            return dig(ipython.ev(line.strip()))
        return Text(variables_table(dig(_variables(ipython))))

    # Braces and dollars in the expression are Python's, not the shell's.
    from IPython.core.magic import no_var_expand

    ipython.register_magic_function(no_var_expand(dig_magic), "line", "dig")


def _variables(ipython: Any) -> dict[str, object]:
    """The user's own, without IPython's history, and without modules and classes."""
    hidden = ipython.user_ns_hidden
    return {
        name: value
        for name, value in list(ipython.user_ns.items())
        if (name not in hidden or hidden[name] is not value)
        and not _NOT_THE_USERS.fullmatch(name)
        and not Scope().stops_at_type(facts_about(type(value)))
    }
