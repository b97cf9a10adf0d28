"""`memdig run` on programs with child processes."""

import re
import sys

import pytest
from supervised import MIB, call, held, line, record

pytestmark = [pytest.mark.linux, pytest.mark.needs_gil]

LOADS = """
import json, multiprocessing, os, sys, time
from waiting import wait_for
def work(size=1_000_000):
    os.write(1, f"{sorted(os.environ.items())} {sys.path}\\n".encode())
    model = []
    while len(model) < 80: model.append(sum(range(2 * size)) and b"m" * size)  # load
    if "alone" not in os.listdir():
        wait_for(*(f"has loaded this for itself, about {tens}" for tens in (6, 7)))
        while json.load(open("out.json"))["process"]["peak"]["with_children_bytes"] <= 160 * size:
            time.sleep(0.05)  # the other may be behind
if __name__ == "__main__":
    workers = [multiprocessing.get_context(METHOD).Process(target=work) for _ in range(2)]
    [worker.start() for worker in workers]
    [worker.join() for worker in workers]
    sys.exit(sum(worker.exitcode for worker in workers))
"""


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_like_workers_are_looked_into_and_share_a_row(method):
    run, report = record(LOADS.replace("METHOD", repr(method)))
    open("alone", "w").close()
    assert (run.returncode, run.stdout) == (0, call([sys.executable, "job.py"]).stdout)
    process = report.process
    workers = [each for each in process.children if each.peak and each.peak.line == line("load")]
    assert len(workers) == 2 and not any(each.was_killed for each in workers), process.children
    assert all(held(each.peak, "<local model>") >= 54 * MIB for each in workers)
    assert 160_000_000 < process.peak.with_children_bytes < 160_000_000 + 80 * MIB
    assert process.peak.rss_bytes < 40 * MIB
    assert re.search(r".2: .* private each.*\n +Peak .* at job\.py:7 in work", report.table())


def test_a_function_that_joblib_sends_to_a_worker_has_its_line_in_the_script():
    pytest.importorskip("joblib")
    source = """
        from joblib import Parallel, delayed
        def fit(size):
            return len([sum(range(2 * size)) and b"x" * size for _ in range(100)])  # fit
        Parallel(2)(delayed(fit)(1_000_000) for _ in range(2))
    """
    peaks = [child.peak for child in record(source)[1].process.children if child.peak]
    assert max(peaks, key=lambda peak: peak.rss_bytes).line == line("fit")


def test_a_killed_worker_and_children_that_are_not_python():
    source = """
        import os, subprocess, sys
        worker = '''
        import os
        from waiting import wait_for
        cache = b"c" * 90_000_000
        wait_for("__main__." + "cache")  # the report has this command too
        os.kill(os.getpid(), 9)
        '''
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE):
            subprocess.run([sys.executable, "-c", worker], env=dict(os.environ))
        print("memdig" in subprocess.check_output(["env"], env={"A": "1"}, text=True).lower())
    """
    run, report = record(source)
    cat, worker = sorted(report.process.children, key=lambda child: child.pid)[:2]
    assert run.stdout == "False\n" and (cat.command, cat.peak) == ("cat", None)
    assert worker.was_killed and held(worker.peak, "__main__.cache") >= 90_000_000
    assert ", killed: " in report.table()


def test_a_worker_that_ends_at_once_still_names_its_holder():
    source = """
        import os
        if not os.fork():
            batch = b"b" * 90_000_000
            os._exit(0)
        os.wait()
    """
    [worker] = record(source)[1].process.children
    assert held(worker.peak, "__main__.batch") >= 90_000_000


def test_the_objects_that_forked_workers_copy_are_named():
    source = """
        import os
        from waiting import wait_for
        records = [f"{number:400d}" for number in range(100_000)]
        for _ in range(2):
            if not os.fork():
                sum(map(len, records))
                wait_for('"copy-on-write", "path": "__main__')
                os._exit(0)
        os.wait(), os.wait()
    """
    [finding] = [each for each in record(source)[1].findings if each.code == "copy-on-write"]
    assert finding.path.startswith("__main__.records")


def test_a_limit_is_on_the_family_and_counts_a_shared_page_once():
    source = """
        import os, time
        from waiting import wait_for
        shared = b"s" * 100_000_000
        for _ in range(3):
            if not os.fork():
                while not os.path.exists("go"):
                    time.sleep(0.01)
                own = b"o" * 60_000_000
                time.sleep(600)
        wait_for('"command"')
        open("go", "w").close()
        os.wait()
    """
    run, report = record(source, "--limit", "230 MiB")  # its pipes close only if all are killed
    peak = report.process.peak
    assert run.returncode == 137 and len(report.process.children) == 3
    assert peak.rss_bytes < 130 * MIB < 230 * MIB < peak.with_children_bytes < 340 * MIB
    assert sum(child.private_bytes for child in report.process.children) > 80 * MIB
