"""Says what each tensor is for in training: a parameter, a gradient, and so on."""

import gc
import math
from collections import deque
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from ....._base.lazy import cached_property
from ....._model.records import ROLES
from ....._runtime.cpython import classes, instances
from ....graph.graph import Graph
from ....graph.ownership import Ownership
from ....kernels.codes import BACKING, STEP, Mask, Nodes
from ....kernels.vectors import NO_NODES, as_nodes, distinct, positions_in, rows_of, sum_by, where
from .graphs import WithAutograd, labelled
from .weights import QUANTISED_MODULES, WEIGHT_DTYPES, packed_count

_TENSOR, _PARAMETER = "torch.Tensor", "torch.nn.parameter.Parameter"
_MODULE, _OPTIMIZER = "torch.nn.modules.module.Module", "torch.optim.optimizer.Optimizer"
_CONTAINERS = (dict, list, tuple, deque)
_PARAMETERS, _GRADIENTS, _STATE, _BUFFERS, _ACTIVATIONS, _OTHER = range(len(ROLES))


class Roles:
    """Memory that has several roles takes the first of them in ROLES."""

    def __init__(self, graph: Graph, ownership: Ownership) -> None:
        self._graph, self._ownership = graph, ownership
        self._modules, self._optimizers = self._instances(_MODULE), self._instances(_OPTIMIZER)
        self.has_model = bool(len(self._modules) or len(self._optimizers) or len(self._parameters))

    def totals(self) -> dict[str, int]:
        """Only data has a role; the objects around it are "other"."""
        firsts = self._ownership.first_pairs
        roles = self._of_nodes[self._ownership.stores[firsts]]
        sizes = sum_by(roles, self._ownership.store_bytes[firsts], len(ROLES)).tolist()
        return dict(zip(ROLES, sizes, strict=True))

    def parameter_count(self) -> int:
        rows = self._graph.walk.described_rows
        places = where(np.isin(as_nodes(rows.nodes), self._weights))
        packed = sum(map(packed_count, self._graph.walk.pick(self._quantised_modules)))
        return packed + sum(math.prod(rows.shapes[place]) for place in places.tolist())

    def parameters_of_state(self) -> dict[int, int]:
        """For each tensor in an optimiser's state, its parameter."""
        nodes = self._tensors if len(self._optimizers) else {}
        return {
            nodes[address]: nodes[id(parameter)]
            for state in self._attributes(self._optimizers, "state")
            if classes.is_a(state, dict)
            for parameter, kept in list(dict.items(state))
            if id(parameter) in nodes
            for address in _ids_within([kept])
            if address in nodes and address != id(parameter)
        }

    def of_row(self, row: int) -> str:
        return ROLES[self._of_nodes[self._ownership.nodes[row]]]

    def is_of_a_model(self, nodes: Nodes) -> Mask:
        """Whether these are parameters or gradients, or their memory."""
        return self._of_nodes[nodes] <= _GRADIENTS

    def _instances(self, name: str) -> Nodes:
        graph = self._graph
        is_so = [name in facts.lineage for facts in graph.type_table.facts]
        return graph.order[np.array(is_so)[graph.types[graph.order]]] if any(is_so) else NO_NODES

    @cached_property
    def _tensors(self) -> dict[int, int]:
        """Their nodes, by address."""
        nodes = self._instances(_TENSOR)
        return dict(zip(self._graph.walk.addresses(nodes).tolist(), nodes.tolist(), strict=True))

    def _attributes(self, owners: Nodes, name: str) -> list[Any]:
        return [
            dict.get(instances.instance_dict(owner) or instances.attributes(owner), name)
            for owner in self._graph.walk.pick(owners)
        ]

    def _tensors_in(self, owners: Nodes, attribute: str) -> Nodes:
        within = _ids_within(self._attributes(owners, attribute))
        return np.array([self._tensors[at] for at in within if at in self._tensors], np.int32)

    @cached_property
    def _parameters(self) -> Nodes:
        registered = self._tensors_in(self._modules, "_parameters")
        optimised = self._tensors_in(self._optimizers, "param_groups")
        return np.concatenate([self._instances(_PARAMETER), registered, optimised])

    @cached_property
    def _quantised_modules(self) -> Nodes:
        facts, modules = self._graph.type_table.facts, self._modules
        numbers = [
            number
            for number in distinct(self._graph.types[modules]).tolist()
            if any(name.startswith(QUANTISED_MODULES) for name in facts[number].lineage)
        ]
        return modules[np.isin(self._graph.types[modules], numbers)]

    def _packed_weights(self) -> Nodes:
        """The handles that quantised layers keep their weights behind."""
        graph = self._graph
        held = graph.targets[rows_of(graph.offsets, self._quantised_modules)[0]]
        return held[np.isin(graph.types[held], graph.type_table.numbers_of(torch.ScriptObject))]

    @cached_property
    def _weights(self) -> Nodes:
        """The parameters, and the tensors that stand for them in a quantised state dict."""
        rows = self._graph.walk.described_rows
        is_quantised = np.array([dtype in WEIGHT_DTYPES for dtype in rows.dtypes], bool)
        return np.append(self._parameters, as_nodes(rows.nodes)[is_quantised])

    @cached_property
    def _of_nodes(self) -> Nodes:
        graph = self._graph
        roles = np.full(graph.count, _OTHER, np.int32)
        if isinstance(graph, WithAutograd):
            roles[graph.is_inside] = _ACTIVATIONS
            # A view that has a grad_fn may be of anything. If of an activation, its base has one.
            rows = graph.walk.described_rows
            views = as_nodes(rows.nodes)[np.frombuffer(rows.is_view, bool)]
            results = graph.sources(graph.entries)
            roles[results] = _ACTIVATIONS
            self._spread(roles, results[~np.isin(results, views)], _ACTIVATIONS)
        self._spread(roles, self._tensors_in(self._modules, "_buffers"), _BUFFERS)
        self._spread(roles, self._tensors_in(self._optimizers, "state"), _STATE)
        self._spread(roles, graph.targets[self._to_gradients], _GRADIENTS)
        self._spread(roles, np.append(self._weights, self._packed_weights()), _PARAMETERS)
        return roles

    @cached_property
    def _to_gradients(self) -> Nodes:
        edges = labelled(self._graph, ".grad")
        return edges[self._is_tensor[self._graph.sources(edges)]]

    @cached_property
    def _is_tensor(self) -> Mask:
        is_tensor = np.zeros(self._graph.count, bool)
        is_tensor[self._instances(_TENSOR)] = True
        return is_tensor

    def _spread(self, roles: Nodes, nodes: Nodes, role: int) -> None:
        """Give a role to tensors and their memory, which for a wrapper is in other tensors."""
        graph = self._graph
        while len(nodes):
            roles[nodes] = role
            edges, degrees = rows_of(graph.offsets, nodes)
            targets, costs = graph.targets[edges], graph.costs[edges]
            which = np.arange(len(nodes)).repeat(degrees)
            is_wrapper = np.bincount(which, costs == BACKING, len(nodes)) == 0
            is_inner = is_wrapper[which] & (costs == STEP) & self._is_tensor[targets]
            is_inner &= positions_in(self._to_gradients, edges) < 0
            nodes = targets[is_inner | (costs == BACKING)]
            nodes = nodes[roles[nodes] > role]


def _ids_within(containers: Iterable[Any]) -> set[int]:
    """The ids of all that these hold, through containers alone."""
    found: dict[int, object] = {}
    level = list(containers)
    while level := [item for item in level if id(item) not in found]:
        found.update(zip(map(id, level), level, strict=True))
        level = gc.get_referents(*(item for item in level if issubclass(type(item), _CONTAINERS)))
    return set(found)
