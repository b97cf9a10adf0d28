"""scikit-learn's Cython classes, with the steps that `dig` gives their arrays."""

from dataclasses import replace

from ..parts import Part
from .reader import Describer, Reader, add_state
from .records import Pickled, entries_of, items_of, name_of


def _tree(reader: Reader, pickled: Pickled, part: Part) -> None:
    state = entries_of(pickled.state)
    values, nodes = reader.part(state["values"]), reader.part(state["nodes"])
    nodes.array = nodes.array and replace(nodes.array, dtype="tree node")
    part.members += [(".value", values), ("<nodes>", nodes)]
    add_state(reader, part, pickled.state, without=("values", "nodes"))
    part.is_rigid = True


def _neighbour_tree(reader: Reader, pickled: Pickled, part: Part) -> None:
    part.type, state = name_of(items_of(pickled.args)[0]), items_of(pickled.state)
    for at, value in enumerate(state[:-1]):
        reader.add(part, f".get_arrays()[{at}]" if at < 4 else f"<state {at}>", value)
    reader.add(part, ".sample_weight", state[-1])
    part.is_rigid = True


DESCRIBERS: dict[str, Describer] = {
    "sklearn.neighbors._ball_tree.newObj": _neighbour_tree,
    "sklearn.neighbors._kd_tree.newObj": _neighbour_tree,
    "sklearn.tree._tree.Tree": _tree,
}
