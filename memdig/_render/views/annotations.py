"""What a store says besides sizes: links, attributes and value counts. The text is not escaped."""

from ..._model.nodes import all_nodes
from ..._model.records import ArrayInfo, Measurement, Node
from ..text.terminal import shorten

_LONGEST = 200


def array_annotations(array: ArrayInfo) -> list[str]:
    found = _attributes(array)
    if array.value_counts:
        counts = (f"{value!r} ×{count:,}" for value, count in array.value_counts.items())
        found.append(f"values: {', '.join(counts)}")
    return found


def node_annotations(report: Measurement) -> list[tuple[str, str]]:
    """A path and a text, for each link and for each attribute of a group."""
    return [
        (node.path, text)
        for node in all_nodes(report.root)
        for text in [*([f"-> {node.link}"] if node.link else []), *_attributes(node)]
    ]


def _attributes(owner: ArrayInfo | Node) -> list[str]:
    attrs = owner.attrs or {}
    return [shorten(f"@{name} = {value!r}", _LONGEST) for name, value in attrs.items()]
