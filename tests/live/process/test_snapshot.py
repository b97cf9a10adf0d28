import pickle

import pytest
from helpers import check_sums, node_at, nodes

import memdig

MIB = 2**20
APP = """
    import ctypes, gc, logging, mmap, sys, threading, weakref
    import numpy as np
    import memdig

    def block(mib):
        return np.ones(mib * 2**20, "u1")

    class Model:
        shared = block(3)

    class Trap:
        def __getattribute__(self, name):
            sprung.append(name)
        __repr__ = __sizeof__ = __len__ = __iter__ = lambda self: sprung.append("method")

    sprung, trap, results = [], Trap(), {}
    history = [block(2) for _ in range(6)]
    # A library has a shorter way to this array.
    nested = {"deep": [[block(5)]]}
    logging.kept = nested["deep"][0][0]
    logging.large = block(4)
    logging.handle = ctypes.pythonapi.PyCapsule_New
    sys.modules["not a module"] = trap
    ctypes.pythonapi.Py_IncRef(ctypes.py_object([block(6)]))

    gc.disable()
    cycle = [block(9)]
    cycle.append(((cycle,),))
    in_cycle = weakref.ref(cycle[0])
    del cycle
    gc.enable()
    gc.set_threshold(10**8)

    started, stop, go_on = threading.Event(), threading.Event(), threading.Event()

    def work():
        batch = block(7)
        results["batch"] = weakref.ref(batch)
        started.set()
        go_on.wait()
        del batch
        results["batch"] = results["batch"]()
        while not stop.is_set():
            churn = {i: [str(i)] for i in range(200)}

    worker = threading.Thread(target=work, name="loader")
    worker.start()
    started.wait()
    results["first"] = memdig.snapshot()
    results["again"] = memdig.snapshot()
    results["excluded"] = memdig.snapshot(exclude="app.history", analyze=True)
    go_on.set()
    results["busy"] = memdig.snapshot()

    def slowly():
        started.set()
        stop.wait()
        yield from range(100)

    def build():
        results["tuple"] = tuple(slowly())

    class LetsItGoOn:
        pass

    started.clear()
    builder, stop_building = threading.Thread(target=build), LetsItGoOn()
    builder.start()
    started.wait()

    @memdig.register(LetsItGoOn)
    def in_the_middle_of_the_walk(_):
        stop.set()
        builder.join()
        return memdig.Contents()

    memdig.snapshot()
    worker.join()
    results.update(sprung=sprung, is_collected=in_cycle() is None, gc=gc.isenabled())
    del sys.modules["not a module"]
"""


@pytest.fixture(scope="module")
def results(results_of):
    return results_of(APP)


@pytest.mark.parametrize("name", ["first", "excluded", "busy"])
def test_parts_add_up(results, name):
    check_sums(results[name])
    process = results[name].process
    assert sum(process.parts.values()) == process.rss_bytes
    assert min(process.parts.values()) >= 0


def test_paths_start_at_modules_and_threads_and_prefer_the_users_code(results):
    held = {array.path: array.held_bytes // MIB for array in results["first"].arrays}
    assert held == {
        **{f"app.history[{at}]": 2 for at in range(6)},
        "app.Model.shared": 3,
        "logging.large": 4,
        "app.nested['deep'][0][0]": 5,
        next(path for path in held if path.startswith("<held from C><list objects>[")): 6,
        "<thread loader><frame work><local batch>": 7,
    }


def test_what_a_library_also_holds_is_not_the_variables_to_free(results):
    shared = node_at(results["first"], "app.nested['deep'][0][0]")
    assert "logging.kept" in shared.shared_by
    assert node_at(results["first"], "app.nested").retained_bytes < MIB


@pytest.mark.needs_gil
def test_imported_code_is_one_line_without_findings(results):
    report = results["first"]
    code = node_at(report, "<imported code>")
    assert code.retained_bytes > 5 * MIB and not code.children
    starts = {node.path.partition(".")[0].partition(" ")[0] for node in nodes(report.root)}
    assert starts <= {"", "app", "__main__", "logging", "<imported", "<thread", "<held"}
    assert report.exact


def test_garbage_is_reported_and_not_collected(results):
    report = results["first"]
    assert report.process.parts["garbage"] == pytest.approx(9 * MIB, abs=MIB)
    assert not results["is_collected"] and results["gc"]


@pytest.mark.no_sanitizer
def test_much_garbage_is_a_finding(results):
    assert "garbage" in [finding.code for finding in results["first"].findings]


def test_no_code_runs_no_thread_is_upset_and_no_local_is_kept(results):
    assert results["sprung"] == [] and results["batch"] is None
    assert results["tuple"] == tuple(range(100))


def test_an_idle_process_and_its_earlier_report_add_nothing(results):
    assert abs(memdig.diff(results["first"], results["again"]).delta_bytes) < 100_000


def test_excluded_memory_leaves_the_tree_but_stays_explained(results):
    whole, less = results["again"], results["excluded"]
    assert whole.total_bytes - less.total_bytes == pytest.approx(12 * MIB, abs=MIB / 4)
    assert less.process.parts["objects"] == pytest.approx(whole.process.parts["objects"], abs=MIB)
    assert {array.stats.max for array in less.arrays} == {1}


def test_a_snapshot_is_saved_pickled_and_shown(results, tmp_path):
    report = results["first"]
    report.save(tmp_path / "process.json")
    assert memdig.load(tmp_path / "process.json").process == report.process
    assert pickle.loads(pickle.dumps(report)) == report
    for text in (repr(report), report.tree(), report.to_markdown(), report.to_html()):
        assert "history" in text and "resident" in text
