"""The `%dig` and `%%watch` magics of IPython."""

import ast
import re
from typing import Any

from ._api.objects import dig
from ._api.process import Watch, snapshot, watch
from ._api.report import Report
from ._base.errors import InputError
from ._live.walk.plans import facts_about
from ._live.walk.scope import Scope
from ._render.text.terminal import Text
from ._render.text.variables import variables_table

_NOT_THE_USERS = re.compile(r"__.*|_|_i{1,3}|_i?[0-9]+")


def load_ipython_extension(ipython: Any) -> None:
    """Called by `%load_ext memdig`."""

    def dig_magic(line: str) -> Report | str:
        """`%dig expr` reports on an object. A bare `%dig` ranks variables, and what else is big."""
        if line.strip():
            return dig(ipython.ev(line.strip()))
        variables = _variables(ipython)
        report, names = dig(variables), list(variables)
        del variables  # or the snapshot would find them in this frame too
        return Text(variables_table(report, snapshot(), names, ipython.user_module.__name__))

    def watch_magic(line: str, cell: str) -> Watch:
        """`%%watch` runs a cell, and tells how much the process grew and who holds that."""
        if line.partition("#")[0].strip():
            raise InputError("%%watch takes no arguments; the code goes on the lines below it")
        codes, block = _compiled(ipython, cell), watch()
        try:
            with block:
                for code in codes:
                    exec(code, ipython.user_global_ns, ipython.user_ns)
        except BaseException:
            print(block)  # what led up to a MemoryError or a Ctrl-C is worth the most
            raise
        return block

    # Braces and dollars in the expression are Python's, not the shell's.
    from IPython.core.magic import no_var_expand

    ipython.register_magic_function(no_var_expand(dig_magic), "line", "dig")
    ipython.register_magic_function(no_var_expand(watch_magic), "cell", "watch")


def _compiled(ipython: Any, cell: str) -> list[Any]:
    """As IPython runs a cell: a last expression is shown."""
    source = ipython.transform_cell(cell)
    name = ipython.compile.cache(source)
    body = ipython.transform_ast(ipython.compile.ast_parse(source, name)).body
    shown = [body.pop()] if body and isinstance(body[-1], ast.Expr) else []
    codes = [ipython.compile(ast.Module(body, []), name, "exec")]
    return codes + [ipython.compile(ast.Interactive([each]), name, "single") for each in shown]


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
