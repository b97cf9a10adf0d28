"""One walk serves many questions."""

import logging

import numpy as np
from helpers import Box, graphs
from hypothesis import given

from memdig._api.objects import graph_of
from memdig._live.graph.select import Selector, without_paths
from memdig._live.report.measure import measure
from memdig._live.walk.scope import Scope
from memdig._model.paths import PathPattern, parse_patterns


@given(graphs())
def test_no_question_changes_the_answer_to_another(drawn):
    graph = graph_of(drawn[0], Scope())

    def answers():
        return measure(graph, analyze=False), Selector(graph).bytes_under(PathPattern("*[0]"))

    first = answers()
    rest = measure(without_paths(graph, parse_patterns(["[0]", ".a", "['a']"])), analyze=True)
    assert rest.total_bytes <= first[0].total_bytes
    assert answers() == first


def test_where_the_walk_stops_is_a_setting():
    log = logging.Logger("private")
    log.history = np.ones(1000)
    stops = Scope().stops_at

    def array_bytes(scope):
        return measure(graph_of(Box(log=log, w=[np.ones(10)]), scope), analyze=False).array_bytes

    assert array_bytes(Scope()) == 80
    assert array_bytes(Scope(stops_at=stops - {"logging.Logger"})) == 8080
    assert array_bytes(Scope(stops_at=stops | {"list"})) == 0
