import time

import pytest

from jaxtrip.core.runs import epochs
from jaxtrip.core.runs.epochs import BackgroundSaver


@pytest.fixture
def clock(monkeypatch):
    now = [1000.0]
    monkeypatch.setattr(epochs.time, "monotonic", lambda: now[0])
    return now


@pytest.mark.parametrize(
    ("save_seconds", "expected"), [(0.25, [1, 4, 7, 10]), (20, [1, 11, 21, 25])]
)
def test_saves_take_a_tenth_of_the_time_but_come_every_half_minute(clock, save_seconds, expected):
    def save(epoch):
        clock[0] += save_seconds
        saved.append(epoch)

    saved = []
    with BackgroundSaver() as saver:
        for epoch in range(1, expected[-1] + 1):
            clock[0] += 1
            saver(lambda epoch=epoch: save(epoch))
            saver._under_way.result()
    assert saved == expected


def test_the_second_epoch_waits_for_the_first_save_and_ctrl_c_saves_the_latest(clock):
    def slow_save():
        time.sleep(0.1)
        clock[0] += 1
        saved.append(1)

    saved = []
    with pytest.raises(KeyboardInterrupt), BackgroundSaver() as saver:
        saver(slow_save)
        for epoch in (2, 3):
            saver(lambda epoch=epoch: saved.append(epoch))
            assert saved == [1]
        raise KeyboardInterrupt
    assert saved == [1, 3]


def test_a_save_that_fails_stops_the_run_at_the_next_epoch(clock):
    with pytest.raises(ZeroDivisionError), BackgroundSaver() as saver:
        for _ in range(2):
            saver(lambda: None)
            saver._under_way.result()
        saver(lambda: 1 / 0)
        saver._under_way.exception()
        saver(lambda: None)
        pytest.fail("the run went on")
