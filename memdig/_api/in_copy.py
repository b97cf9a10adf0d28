"""What a reporting copy runs: a snapshot as JSON, which `remote` reads in another process.

It is JSON and no pickle, since the reader may have more rights than the process that wrote it.
"""

import gc
import json
import re
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .._runtime.usage import malloc_usage, pymalloc_usage

if TYPE_CHECKING:
    from .._live.process.growth import Tally
    from .._live.process.resident import Figures

# Raised with any change to the answer, since the two processes may have different releases.
PROTOCOL = 1


def answer(settings: str, roots: Mapping[str, Any], listing: bytes) -> str:
    """The program's objects are frozen, and `listing` is its own mappings."""
    usage = malloc_usage(), pymalloc_usage()  # before the imports take up the free blocks
    from .._live.process import footprints, snapshot  # noqa: F401
    from .._live.process.mappings import read_mappings
    from .._live.process.resident import figures_from
    from .._live.process.roots import OWN
    from .._saved import writer  # noqa: F401

    figures = figures_from(read_mappings(listing), *usage)
    sys.path_importer_cache.clear()  # the imports have filled these caches
    re.purge()
    imported = gc.get_objects()
    gc.unfreeze()
    modules = [each for each in imported if type(each) is type(gc)]
    own = [*roots.get(OWN, ()), *modules, imported]
    return dump({**roots, OWN: own}, figures=figures, **json.loads(settings))


def dump(
    roots: Mapping[str, object],
    *,
    analyze: bool = False,
    exclude: Sequence[str] = (),
    figures: "Figures | None" = None,
) -> str:
    from .._live.process import footprints
    from .._live.process.snapshot import survey
    from .._model.paths import parse_patterns
    from .._saved.writer import report_json

    head: dict[str, object] = {"protocol": PROTOCOL}
    found, figures = survey(
        roots,
        analyze=analyze,
        exclude=parse_patterns(exclude),
        with_census=True,
        figures=figures,
        also=lambda _, graph: head.update(
            pages=footprints.by_pages(graph), variables=footprints.by_bytes(graph)
        ),
    )
    assert found.census
    head |= {"census": _as_lists(found.census), "about_garbage": found.about_garbage}
    return f"{json.dumps(head)}\n{report_json(found.with_figures(figures))}"


def _as_lists(tally: "Tally") -> list[object]:
    children = {step: _as_lists(child) for step, child in tally.children.items()}
    return [tally.path, tally.size, tally.count, tally.largest, tally.is_table, children]
