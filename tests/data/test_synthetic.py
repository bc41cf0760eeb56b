import pytest

import jaxtrip


def test_full_scale_has_the_published_statistics():
    world = jaxtrip.generate(1)
    train, trips = world.train, world.train.groupby("utrip_id")
    assert (len(train), len(world.test), len(world.truth)) == (1_166_835, 378_667, 70_662)
    distinct = train[["utrip_id", "user_id", "city_id", "hotel_country"]].nunique()
    assert distinct.tolist() == [217_686, 200_153, 39_901, 195]
    assert trips.size().value_counts()[[1, 4, 15, 48]].tolist() == [113, 98_356, 365, 1]
    sizes = train["city_id"].value_counts()
    assert sizes.quantile([0.25, 0.5, 0.75, 1]).tolist() == [1, 3, 9, 11_242]
    assert (sizes == 1).sum() == 12_045
    assert train.groupby("city_id")["hotel_country"].nunique().max() == 1
    last = ~train["utrip_id"].duplicated(keep="last")
    shares = [
        (trips["hotel_country"].nunique() > 1).mean(),
        (trips["city_id"].first() == trips["city_id"].last()).mean(),
        (trips["city_id"].shift() == train["city_id"])[last].mean(),
        train.duplicated(["utrip_id", "city_id"])[last].mean(),
        (train["checkin"].dt.month == 8).mean(),
        (train["checkout"] - train["checkin"]).dt.days.mean(),
    ]
    assert shares == pytest.approx([0.28, 0.13, 0.10, 0.25, 0.20, 1.74], abs=0.025)


def test_every_test_trip_conceals_its_last_stay(world):
    last = ~world.test["utrip_id"].duplicated(keep="last")
    assert ((world.test["city_id"] == 0) == last).all()
    assert world.test["hotel_country"][last].isna().all()
    assert world.test["utrip_id"][last].tolist() == world.truth["utrip_id"].tolist()


def test_other_data_is_never_overwritten(world, tmp_path):
    (tmp_path / "test_set.csv").write_text("precious")
    with pytest.raises(jaxtrip.JaxtripError, match="holds other data"):
        world.write(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


def test_the_same_seed_writes_the_same_files(folder):
    before = (folder / "train_set.csv").read_bytes()
    jaxtrip.generate(0.002).write(str(folder))
    assert (folder / "train_set.csv").read_bytes() == before
