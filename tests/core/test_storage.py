import numpy as np
import pytest

from jaxtrip import JaxtripError
from jaxtrip.core.files import atomic_write
from jaxtrip.core.runs import checkpoints


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    output = tmp_path / "out.csv"
    output.write_text("old")
    with pytest.raises(ZeroDivisionError), atomic_write(output) as scratch:
        scratch.write_text("half")
        raise ZeroDivisionError
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_checkpoints_restore_by_part_and_old_ones_go(tmp_path):
    for epoch in (1, 2, 10):
        parts = {"a": {"x": np.arange(3) * epoch}, "b": {"y": np.ones(2)}}
        checkpoints.save(tmp_path, epoch, parts)
    assert checkpoints.saved_epochs(tmp_path) == [2, 10]
    restored = checkpoints.restore(tmp_path, 10, ["a"])
    assert list(restored) == ["a"]
    assert restored["a"]["x"].tolist() == [0, 10, 20]


def test_one_flipped_bit_is_noticed(tmp_path):
    values = np.random.default_rng(0).random(50_000)
    checkpoints.save(tmp_path, 1, {"a": {"x": values}})
    largest = max(tmp_path.rglob("*"), key=lambda path: path.stat().st_size)
    content = bytearray(largest.read_bytes())
    content[len(content) // 2] ^= 1
    largest.write_bytes(content)
    with pytest.raises(JaxtripError, match="epoch-1 is damaged"):
        checkpoints.restore(tmp_path, 1, ["a"])


@pytest.mark.parametrize(
    "fault", [MemoryError(), OSError(5, "Input/output error"), ValueError("UNAVAILABLE: later")]
)
def test_a_passing_fault_leaves_a_healthy_checkpoint_where_it_is(tmp_path, monkeypatch, fault):
    def fail(*_, **__):
        raise fault

    checkpoints.save(tmp_path, 1, {"a": {"x": np.arange(3)}})
    monkeypatch.setattr("orbax.checkpoint.Checkpointer.restore", fail)
    with pytest.raises((MemoryError, JaxtripError)):
        checkpoints.quarantine_damaged(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["epoch-1"]
