"""The functions that measure live objects."""

import warnings
from collections.abc import Iterable, Iterator, MappingView, Set
from typing import Any

from numpy.typing import NDArray

from .._base.errors import InexactWarning, InputTypeError
from .._live.graph.graph import Graph
from .._live.report.measure import live_arrays, measure
from .._live.report.patterns import excluding
from .._live.walk.scope import Scope
from .._live.walk.walk import walk
from .._model.paths import parse_patterns
from .._render.text.terminal import printable
from .report import Report


def dig(
    obj: object,
    *,
    analyze: bool = False,
    class_attrs: bool = False,
    exclude: str | Iterable[str] = (),
    exclude_types: type | Iterable[type] = (),
    exclude_objects: Iterable[object] = (),
    native: bool = False,
) -> Report:
    """Measure everything that `obj` keeps alive, without running its code or changing it.

    Args:
        obj: Any object. It is never excluded itself.
        analyze: Also read the arrays' data, for statistics and more findings.
        class_attrs: Also follow the data attributes of your own classes.
        exclude: Path patterns to leave out, such as ".cache" or ".layers[*].grad". Memory that
            other paths reach is still counted.
        exclude_types: Classes whose instances are left out.
        exclude_objects: A list of objects to leave out.
        native: Also measure the handles of C, C++ and Rust libraries that have a formula, such as
            xgboost's. Those that have none are measured anyway, in a sealed copy of this process.

    Example:
        >>> import memdig, numpy as np
        >>> report = memdig.dig({"head": np.zeros(1_000_000)[:10]})
        >>> report.arrays[0].path, report.arrays[0].held_bytes
        ("['head']", 8000000)
    """
    patterns = parse_patterns(exclude)
    scope = Scope(
        class_attrs=class_attrs,
        native=native,
        exclude_types=_types(exclude_types),
        exclude_objects=_objects(exclude_objects),
    )
    graph = excluding(graph_of(obj, scope), patterns)
    return Report._of(measure(graph, analyze=analyze))


def sizeof(obj: object, *, native: bool = False) -> int:
    """`dig(obj).total_bytes`, faster. It issues `InexactWarning` if that number is not exact.

    Args:
        obj: Any object.
        native: Also measure the handles that have a formula, as in `dig`.

    Example:
        >>> import memdig, numpy as np
        >>> memdig.sizeof(np.zeros(1_000_000)[:10]) // 1_000_000
        8
    """
    walked = walk(obj, Scope(native=native), keep_edges=False)
    if doubts := walked.doubts:
        worst = max(doubts, key=lambda doubt: doubt.code == "unmeasured")
        verdict = "incomplete" if worst.code == "unmeasured" else "an estimate"
        cause = printable(f"{walked.type_name(worst.node)}: {worst.reason}")
        warnings.warn(
            f"This size is {verdict}. {cause} memdig.dig shows where.", InexactWarning, stacklevel=2
        )
    return int(walked.sizes.sum())


def find_arrays(obj: object) -> dict[str, NDArray[Any]]:
    """Every ndarray that `obj` holds, by path. They are the live arrays, not copies.

    Args:
        obj: Any object.

    Example:
        >>> import memdig, numpy as np
        >>> memdig.find_arrays({"layers": [np.ones(2)]})
        {"['layers'][0]": array([1., 1.])}
    """
    return live_arrays(graph_of(obj, Scope()))


def graph_of(obj: object, scope: Scope) -> Graph:
    return Graph(walk(obj, scope, keep_edges=True))


def _types(given: type | Iterable[type]) -> tuple[type, ...]:
    types = (
        tuple(given)
        if isinstance(given, Iterable) and not isinstance(given, type | str)
        else (given,)
    )
    for cls in types:
        if not isinstance(cls, type):
            raise InputTypeError(f"exclude_types takes classes, not {type(cls).__name__} objects")
    return types


def _objects(given: Iterable[object]) -> list[object]:
    # An array or a dict would be iterated, and its items excluded instead of itself.
    cls = type(given)
    if not issubclass(cls, list | tuple | Set | Iterator | MappingView):
        raise InputTypeError(
            f"exclude_objects takes a list of objects, not {cls.__name__}; "
            "write exclude_objects=[x]"
        )
    return list(given)
