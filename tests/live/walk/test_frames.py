import sys
import threading
import weakref

import numpy as np
from helpers import MB, paths

import memdig


def caught():
    try:
        raise ValueError
    except ValueError as error:
        return error


def test_an_exception_keeps_its_finished_callers_alive():
    def caller():
        batch = np.ones(MB // 8)
        return caught(), len(batch)

    still_running = np.ones(5)
    report = memdig.dig(caller()[0])
    assert paths(report) == {".__traceback__.tb_frame.f_back<local batch>"}
    assert report.array_bytes == MB != still_running.nbytes


def test_an_exception_in_its_own_except_block_has_that_frame_s_variables():
    def handle():
        batch = np.ones(MB // 8)
        try:
            raise ValueError
        except ValueError as error:
            report = memdig.dig(error)
        watcher = weakref.ref(batch)
        del batch
        return report, watcher()

    report, survivor = handle()
    assert (paths(report), survivor) == ({".__traceback__.tb_frame<local batch>"}, None)


def test_another_thread_s_frames_can_be_read_while_they_come_and_go():
    latest, stop = [None], threading.Event()

    def step():
        batch = np.ones(10)
        latest[0] = sys._getframe()
        for _ in range(50):
            batch = batch + 1

    def work():
        while not stop.is_set():
            step()

    step()
    interval, worker = sys.getswitchinterval(), threading.Thread(target=work)
    sys.setswitchinterval(1e-5)
    worker.start()
    try:
        held = {memdig.dig(latest[0]).array_bytes for _ in range(100)}
    finally:
        stop.set()
        worker.join()
        sys.setswitchinterval(interval)
    assert all(size >= 80 and size % 80 == 0 for size in held)  # `latest` leads to later frames
