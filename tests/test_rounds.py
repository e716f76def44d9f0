"""The order of calls, on engines that only note being called."""

import threading
import time
from collections import Counter
from contextlib import nullcontext, suppress
from hashlib import pbkdf2_hmac
from itertools import groupby, pairwise
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from edgedet.manifest import Postprocessing, Preprocessing
from edgedet.measure import room, rounds
from edgedet.measure.latency import Stopwatch, resizing_on
from edgedet.predictor import Predictor
from edgedet.progress import silent
from edgedet.runner import Runner

MODEL = SimpleNamespace(
    batch=1,
    is_trained=True,
    input_shape=(1, 32, 32, 3),
    preprocessing=Preprocessing(size=(32, 32)),
    postprocessing=Postprocessing(),
)
IMAGES = [np.full((32, 32, 3), number, np.uint8) for number in range(12)]


class Noting(Runner):
    def __init__(self, name, log):
        self.name, self.log, self.images = name, log, np.zeros(MODEL.input_shape, np.uint8)
        log.append(("open", name, None))

    def run(self):
        if self.name == "failing" and self.log.count(("open", "failing", None)) == rounds.ROUNDS:
            raise OSError
        return np.zeros((1, 1, 4), np.float32), np.zeros((1, 1, 1), np.float32)

    def gpu_times(self):  # Only a timed call asks.
        self.log.append(("timed", self.name, int(self.images.max())))
        return {}

    def close(self):
        self.log.append(("close", self.name, None))


def schedule(*names, guard=nullcontext):
    log, manifest = [], SimpleNamespace(model=MODEL, files={})
    engines = [SimpleNamespace(folder=Path(name), manifest=manifest) for name in names]

    def load(engine):
        return Predictor(Noting(engine.folder.name, log), MODEL, 0.5)

    return rounds.Schedule(load, IMAGES, guard).time(engines, silent), log


def most_open(log):
    return np.cumsum([{"open": 1, "close": -1, "timed": 0}[kind] for kind, *_ in log]).max()


def test_engines_take_turns_in_changing_order_and_see_every_image_equally(monkeypatch):
    monkeypatch.setattr(rounds, "TURNS", 2)
    _, log = schedule("a", "b", "c")
    turns = [name for name, _ in groupby(name for kind, name, _ in log if kind == "timed")]
    assert len(turns) > 3 * 3 * rounds.ROUNDS and len(set(pairwise(turns))) == 6
    for engine in "abc":
        seen = Counter(image for kind, name, image in log if (kind, name) == ("timed", engine))
        assert len(seen) == len(IMAGES) and len(set(seen.values())) == 1
        assert log.count(("open", engine, None)) == rounds.ROUNDS
        assert log.count(("close", engine, None)) == rounds.ROUNDS


@pytest.mark.parametrize(("fitting", "expected"), [(0.5, 1), (2, 2), (9, 5)])
def test_no_more_are_loaded_than_a_containers_memory_allows(monkeypatch, fitting, expected):
    limit = fitting * 32 * 32 * room.BYTES_PER_PIXEL / room.SHARE_OF_MEMORY
    monkeypatch.setattr(room, "memory_limit", lambda: limit)
    timed, log = schedule(*"abcde")
    assert most_open(log) == expected
    assert [len(each) for each in timed] == [rounds.ROUNDS] * 5


def test_a_failure_in_the_last_round_loses_one_engine_and_leaves_none_open():
    failed = []
    timed, log = schedule(
        "a", "failing", guard=lambda name: failed.append(name) or suppress(OSError)
    )
    assert (len(timed[0]), timed[1], failed) == (rounds.ROUNDS, None, ["failing"])
    assert Counter(kind for kind, *_ in log)["close"] == 2 * rounds.ROUNDS
    with pytest.raises(OSError):
        schedule("a", "failing")


@pytest.mark.parametrize(("call_seconds", "is_enough"), [(0.01, True), (1.0, False)])
def test_p99_gets_enough_calls_or_a_note(monkeypatch, call_seconds, is_enough):
    monkeypatch.setattr(rounds, "CALLS_FOR_P99", 400)
    monkeypatch.setattr(Stopwatch, "warm_up", lambda *_: call_seconds)
    (timed,), _ = schedule("a")
    calls = sum(len(each.timings["engine"]) for each in timed)
    assert (calls >= 400, not rounds.tail_notes(calls)) == (is_enough, is_enough)


@pytest.mark.skipif(not room.THREADS.exists(), reason="needs Linux")
def test_a_turn_waits_for_threads_that_still_run(monkeypatch):
    monkeypatch.setattr(room, "LONGEST_SPIN_SECONDS", 30)
    busy = threading.Thread(target=pbkdf2_hmac, args=("sha256", b"", b"", 500_000))
    busy.start()
    time.sleep(0.02)
    room.wait_for_idle_threads()
    used = time.process_time()
    busy.join()
    assert time.process_time() - used < 0.02


def test_opencv_is_held_to_the_engines_threads_only_while_timing():
    before = cv2.getNumThreads()
    with resizing_on(1):
        assert cv2.getNumThreads() == 1
    assert cv2.getNumThreads() == before
