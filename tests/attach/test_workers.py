import os
import subprocess
import sys

import psutil
import pytest
from running import MIB, Running, starting, wait_until

from memdig._api import remote
from memdig._api.workers import copy_on_write, worker_copies
from memdig._live.process.family import read_family

pytestmark = [pytest.mark.linux, pytest.mark.needs_gil, pytest.mark.no_sanitizer]

# Each worker evaluates what `tell` sends it.
FORKING = """
    import multiprocessing, os
    pipes, pids = [], []

    def obey(pipe):
        while True:
            pipe.send(eval(pipe.recv(), globals()))

    def fork(count):
        for _ in range(count):
            ours, theirs = multiprocessing.Pipe()
            if not (pid := os.fork()):
                obey(theirs)
            pipes.append(ours), pids.append(pid)
        return pids

    def tell(expression, workers=slice(None)):
        for pipe in pipes[workers]:
            pipe.send(expression), pipe.recv()

    def text(count):
        return [f"{number:400d}" for number in range(count)]

    class Box:
        pass
"""


def private_bytes(pid):
    return psutil.Process(pid).memory_full_info().uss


def snapshots_of_workers(program):
    def asker(at):
        def ask(request):
            program(f"tell({starting(request)!r}, slice({at}, {at + 1}))")

        return ask

    return [remote.snapshot_of(pid, asker(at)) for at, pid in enumerate(program("pids"))]


def test_a_family_s_total_counts_a_shared_page_once():
    with Running(f"{FORKING}\n    shared = os.urandom(40 << 20)\n    serve()") as program:
        workers = program("fork(3)")
        program("tell('globals().update(own=os.urandom(10 << 20))')")
        children, total = read_family(program.pid)
        family = [psutil.Process(pid).memory_full_info() for pid in (program.pid, *workers)]
    assert [child.pid for child in children] == sorted(workers)
    assert total == pytest.approx(sum(each.pss for each in family), rel=0.05)
    assert 70 * MIB < total < 110 * MIB
    for child in children:
        assert 10 * MIB < child.private_bytes < 15 * MIB < 50 * MIB < child.rss_bytes


def test_grandchildren_and_other_programs_count_and_zombies_do_not():
    source = """
        import subprocess
        shell = subprocess.Popen(["sh", "-c", "sleep 600 & echo; wait"], stdout=subprocess.PIPE)
        shell.stdout.readline()
        ended = subprocess.Popen(["true"])
        serve()
    """
    with Running(source) as program:
        expected = ["sh -c sleep 600 & echo; wait", "sleep 600"]
        wait_until(lambda: [child.command for child in read_family(program.pid)[0]] == expected)


def test_a_child_that_has_yet_to_run_its_program_does_not_double_the_total(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    source = f"""
import os
held = b"x" * 100_000_000
os.posix_spawn("/bin/true", ["true"], {{}}, file_actions=[(os.POSIX_SPAWN_OPEN, 9, "{pipe}", 0, 0)])
"""
    with subprocess.Popen([sys.executable, "-c", source]) as parent:
        wait_until(psutil.Process(parent.pid).children)
        children, total = read_family(parent.pid)
        pipe.write_bytes(b"")
    assert children == () and total < 130_000_000


def test_children_that_come_and_go_are_no_error():
    with subprocess.Popen(["sh", "-c", "while :; do sh -c '(true)'; done"]) as shell:
        try:
            totals = [read_family(shell.pid)[1] for _ in range(300)]
        finally:
            shell.kill()
    assert all(totals)


def test_copy_on_write_names_what_the_workers_read_and_nothing_else():
    source = f"""{FORKING}
    dataset = Box()
    dataset.records, dataset.unread = text(60_000), text(60_000)
    dataset.blob = os.urandom(20 << 20)
    serve()
    """
    with Running(source) as program:
        workers = program("fork(3)")
        # The parent's next objects get the addresses of the workers' own.
        program("tell('globals().update(scratch=[float(n) for n in range(500_000)])')")
        program("globals().update(later=text(30_000))")
        parent = program.snapshot()
        assert copy_on_write(parent, workers) == []

        before = sum(map(private_bytes, workers))
        program("tell('sum(map(len, dataset.records)) + dataset.blob.count(0)', slice(2))")
        copied = sum(map(private_bytes, workers)) - before
        [finding] = copy_on_write(parent, [*workers, 2**22 + 1])
        assert sum(map(private_bytes, workers)) - before == pytest.approx(copied, abs=MIB)
    assert (finding.code, finding.path) == ("copy-on-write", "__main__.dataset.records")
    assert finding.saving_bytes == pytest.approx(copied, rel=0.1)
    assert "2 workers have each copied" in finding.message


def test_worker_copies_names_what_each_loaded_and_not_what_they_inherited():
    source = f"""{FORKING}
    import numpy as np
    preloaded = np.ones(3_000_000)

    def load():
        global model
        model = Box()
        model.layers = [np.ones(200_000) for _ in range(10)]
        model.embedding = np.ones(1_000_000)
    serve()
    """
    with Running(source) as program:
        program("fork(2)")
        program("tell('load()')")
        workers = snapshots_of_workers(program)
    [finding] = worker_copies(workers)
    assert (finding.code, finding.path) == ("worker-copies", "__main__.model")
    assert finding.saving_bytes == pytest.approx(24_000_000, rel=0.02)
    assert worker_copies(workers[:1]) == []
