"""The peak's size, line and holders, and how each format shows them."""

import pickle
import re
from dataclasses import replace

import pytest
from supervised import LONG, MIB, held, line, record, write

import memdig
from memdig._model.process import Run, Timeline

pytestmark = [pytest.mark.linux, pytest.mark.needs_gil]


def test_a_brief_temporary_that_keeps_the_gil_has_its_line_and_the_kernels_size():
    source = f"""
        import time
        from waiting import wait_for
        def main():
            kept = [sum(range(500_000)) and b"k" * size for size in [1_000_000] * 100]  # kept
            wait_for("<local kept>")
            size = {LONG}
            same = "a" * size == "b" * size  # brief
            time.sleep(0.05)
            print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
        main()
    """
    run, report = record(source)
    peak = report.process.peak
    assert peak.exact and peak.rss_bytes == pytest.approx(int(run.stdout) * 1024, abs=MIB)
    assert (peak.line, peak.source) == (line("brief"), 'same = "a" * size == "b" * size  # brief')
    assert list(peak.rises)[:2] == [line("brief"), line("kept")]
    assert held(peak, "<local kept>") >= 100_000_000
    assert max(report.process.run.highs) == pytest.approx(peak.rss_bytes, abs=MIB)
    assert "<local kept>" not in report.tree().partition("(root)")[2]  # the tree is the end's


def test_the_holders_are_not_those_of_an_earlier_peak_that_has_gone():
    source = """
        import time
        from waiting import wait_for
        def prepare():
            scratch = b"s" * 150_000_000
            wait_for("<local scratch>")
        def main():
            prepare()
            table = []
            while "<local table>" not in open("out.json").read():
                table += [b"t" * 4_000_000] if len(table) < 10 else []
                time.sleep(0.05)
            size = 4 << 30
            result = b"r" * size
        main()
    """
    peak = record(source, "--limit", "500MiB")[1].process.peak
    assert held(peak, "<local table>") and not held(peak, "<local scratch>")


def test_what_a_function_returned_is_held_by_its_caller():
    source = f"""
        from waiting import wait_for
        def load():
            result = b"r" * {LONG}
            wait_for("<local result>")
            return result
        def main():
            table, rest = load(), []
            for size in [100_000] * 500:
                rest.append(sum(range(200_000)) and b"t" * size)
            size = 4 << 30
            result = b"r" * size
        main()
    """
    peak = record(source, "--limit", "1200MiB")[1].process.peak
    assert held(peak, "<local table>") >= LONG and not held(peak, "<local result>")


def test_a_pools_work_belongs_to_the_line_that_waits_for_it():
    source = f"""
        import operator
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(2) as pool:
            blocks = list(pool.map(operator.mul, [b"x"] * 2, [{LONG}] * 2))  # waits
    """
    assert record(source)[1].process.peak.line == line("waits")


def test_the_library_call_is_named_and_a_reset_mark_loses_nothing():
    source = f"""
        import numpy as np
        def work():
            return np.full({2 * LONG // 8}, 1.0)[0]  # call
        work()
        with open("/proc/self/clear_refs", "w") as control:
            control.write("5")
    """
    peak = record(source)[1].process.peak
    assert (peak.line, peak.function, peak.inside) == (line("call"), "work", "full")
    assert peak.rss_bytes > 2 * LONG  # numpy's huge pages fill faster


def test_blocks_on_neighbouring_lines_are_told_apart():
    source = f"""
        size = {LONG}
        first = b"x" * size  # first
        second = b"y" * size  # second
        sum(range(10_000_000))
    """
    peak = record(source)[1].process.peak
    assert peak.line == line("second")
    assert peak.rises == {line(mark): pytest.approx(LONG, rel=0.05) for mark in ("first", "second")}


def test_a_rise_that_memdig_slept_through_is_given_to_no_line():
    source = """
        import os, signal
        os.kill(os.getppid(), signal.SIGSTOP)
        block = b"x" * 100_000_000
        os.kill(os.getppid(), signal.SIGCONT)
        sum(range(30_000_000))
    """
    peak = record(source)[1].process.peak
    assert (peak.line, peak.rises) == (None, {}) and peak.rss_bytes > 100_000_000


def test_a_steady_leak_is_not_blamed_on_the_sleep_beside_it():
    source = """
        import ctypes, time
        for _ in range(60):
            [ctypes.pythonapi.Py_IncRef(ctypes.py_object(b"x" * n)) for n in [999] * 4000]  # leak
            time.sleep(0.03)
    """
    rises = record(source)[1].process.peak.rises
    assert next(iter(rises)) == line("leak")


@pytest.mark.parametrize("start", ["import library", "exec(open('library.py').read())"])
def test_a_leak_is_not_taken_for_the_filling_of_a_block_that_was_reserved_before(start):
    work = "[sum(range(30_000)) and b'x' * size for size in [10_000] * 3000]"
    write(f"spare = bytes(500_000_000)\ntables = {work}", "library.py")
    peak = record(f"{start}\nleak = {work}  # leak")[1].process.peak
    assert peak.line == line("leak") and peak.rises[line("leak")] > 15_000_000


PEAK = memdig.Peak(
    rss_bytes=390 * MIB,
    seconds=4,
    line="<b>.py:31",
    function="enrich",
    inside="DataFrame.merge",
    source="merge('`</code>')",
    rises={"<b>.py:31": 260 * MIB, "imports": 20 * MIB},
    holders=(
        memdig.Growth(path="<thread MainThread><frame main><local sales>", delta_bytes=MIB << 6),
    ),
    holders_rss_bytes=195 * MIB,
    holders_seconds=3,
)


def killed_job(peak=PEAK):
    held = Timeline(
        seconds=(3,), rss_bytes=(195 * MIB,), holders={"sales": (64 * MIB,)}, others=(MIB,)
    )
    run = Run(
        program="job.py",
        seconds=4,
        ending="killed",
        signal="SIGKILL",
        last_bytes=390 * MIB,
        limit_bytes=400 * MIB,
        limit_kind="container",
        highs=(10 * MIB, 100 * MIB, 200 * MIB, 390 * MIB),
        held=held,
    )
    process = memdig.ProcessMemory(rss_bytes=9, parts={"code": 9}, peak=peak, run=run)
    return replace(memdig.dig([]), process=process)


def test_the_text_leads_with_the_ending_and_the_peak():
    assert [" ".join(text.split()) for text in killed_job().table().splitlines()[:6]] == [
        "job.py was killed (SIGKILL) after 4.0 s, at 390.0 MiB of the container's 400.0 MiB",
        "Peak 390.0 MiB after 4.0 s, at <b>.py:31 in enrich, inside DataFrame.merge: "
        "merge('`</code>')",
        "+260.0 MiB during that line",
        "64.0 MiB <frame main><local sales>",
        "(held 1.0 s before the peak, at 195.0 MiB: 50% of its height)",
        "Memory rose at: <b>.py:31 +260.0 MiB, imports +20.0 MiB",
    ]
    assert "Its last snapshot, after 3.0 s:" in killed_job().table()


def test_every_format_but_csv_has_the_peak_and_users_text_stays_text():
    report = killed_job()
    report.save("out.json")
    assert (
        memdig.load("out.json").process
        == report.process
        == pickle.loads(pickle.dumps(report)).process
    )
    markdown, page = report.to_markdown(), report.to_html()
    assert "`<b>.py:31`" in markdown and "``merge('`</code>')``" in markdown
    assert "&lt;b&gt;.py:31" in page and "<b>.py" not in page and "'`</code>" not in page
    assert "peak 390.0 MiB" in page and re.search("<polygon[^>]*><title>sales<", page)
    assert "SIGKILL" not in report.to_csv()
    fixed = killed_job(replace(PEAK, rss_bytes=90 * MIB, line="job.py:5"))
    assert "90.0 MiB at job.py:5 (-300.0 MiB)" in repr(memdig.diff(report, fixed))
