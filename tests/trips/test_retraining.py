import dataclasses
import struct

import numpy as np
import pandas as pd
import pytest
from tensorboardX.proto.event_pb2 import Event

import jaxtrip
from jaxtrip import JaxtripError
from jaxtrip.trips.inputs.dataset import load_dataset
from jaxtrip.trips.training.warm_start import warm_start_config
from tests.helpers import TINY, bookings, sessions


def test_a_warm_start_keeps_what_was_learned_and_validates_on_new_trips_only(
    world, one_fold, tmp_path
):
    new = bookings({f"new {n}": [1, "Atlantis"] for n in range(30)}, start="2019-01-01")
    data = pd.concat([world.train[:200], new]).astype({"city_id": "str"})
    still = dataclasses.replace(TINY, epochs=1, learning_rate=1e-9)
    model = jaxtrip.train(data, still, init_from=one_fold.workdir.path, workdir=tmp_path / "still")
    assert set(model.workdir.out_of_fold(0)["utrip_id"]) <= {
        *new["utrip_id"],
        data["utrip_id"].iloc[199],
    }
    before, after = (
        run.recommend(world.test.astype({"city_id": "str"}), k=5) for run in (one_fold, model)
    )
    kept = after[after["city_id"] != "Atlantis"].groupby("utrip_id")["city_id"].first()
    assert (kept == before.groupby("utrip_id")["city_id"].first()).mean() > 0.9
    # Also the old trips that the new data lacks.
    assert (
        model.evaluate(world.train[200:]).left_out["trained_on"]
        >= world.train[210:]["utrip_id"].nunique() - 1
    )
    assert (warm_start_config(one_fold.workdir).epochs, warm_start_config(model.workdir)) == (
        TINY.epochs // 4,
        dataclasses.replace(still, schedule="constant", split="folds"),
    )
    assert model.largest_k == one_fold.largest_k + 1
    assert model.items().loc["Atlantis", "stays"] == 30


def test_what_cannot_be_started_from_is_named(world, one_fold, tmp_path):
    given = {"init_from": one_fold.workdir.path, "workdir": tmp_path / "run"}
    with pytest.raises(JaxtripError, match="width must be 16"):
        jaxtrip.train(world.train, jaxtrip.Config(width=128), **given)
    with pytest.raises(JaxtripError, match=r"at least 10 new trips.*has 0"):
        jaxtrip.train(world.train, jaxtrip.Config(epochs=1), **given)  # The width is inherited.
    edited = world.train[world.train.duplicated("utrip_id")].assign(affiliate_id=1)
    with pytest.raises(JaxtripError, match=r"at least 10 new trips.*has 0"):
        jaxtrip.train(edited, **given)


def test_a_split_by_time_holds_out_the_trips_that_end_last(folder, world):
    dataset = load_dataset(folder, jaxtrip.Config(split="time"))
    ends = world.train.groupby("utrip_id")["checkin"].max()[dataset.stays.trip_ids].to_numpy()
    held_out = dataset.folds == 0
    assert held_out.sum() == len(ends) // 10
    assert ends[held_out].min() >= ends[~held_out].max()
    with pytest.raises(JaxtripError, match="needs times"):
        load_dataset(sessions({n: "ab" for n in range(20)}), jaxtrip.Config(split="time"))
    with pytest.raises(JaxtripError, match="only fold 0"):
        jaxtrip.train(folder, jaxtrip.Config(split="time"), fold="all")


def test_tensorboard_has_the_curve(trained):
    found = {}
    for file in (trained.workdir.path / "tensorboard/1").glob("events.out.tfevents.*"):
        rest = file.read_bytes()
        while rest:  # A record is its length, a checksum, the event and a checksum.
            (size,) = struct.unpack("<Q", rest[:8])
            event, rest = Event.FromString(rest[12 : 12 + size]), rest[16 + size :]
            for scalar in event.summary.value:
                found.setdefault(scalar.tag, {})[event.step] = scalar.simple_value
    np.testing.assert_allclose(
        pd.Series(found["loss"]).sort_index(), trained.workdir.curve(1)["loss"], rtol=1e-6
    )
