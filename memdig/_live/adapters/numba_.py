"""numba's compiled functions. Each leads to the compiler's tables, which belong to the program."""

from ..._runtime.cpython import instances
from .contents import Contents

_COMPILED = "Its machine code and the compiler's state are numba's own, and are not counted."


def _compiled(function: object) -> Contents:
    source = instances.attributes(function).get("py_func")
    return Contents(children={".py_func": source}, estimate=_COMPILED, sealed=True)


def _compilers(state: object) -> Contents:
    return Contents(estimate=_COMPILED, sealed=True)


ADAPTERS = {
    "numba.core.dispatcher._DispatcherBase": _compiled,
    "numba.core.base.BaseContext": _compilers,
    "numba.core.codegen.CodeLibrary": _compilers,
    "numba.core.codegen.Codegen": _compilers,
    "numba.core.compiler.CompileResult": _compilers,
    "numba.core.typing.context.BaseContext": _compilers,
}
