import jax.numpy as jnp
import numpy as np

from jaxtrip import Config
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.data.schema import BOOKINGS
from jaxtrip.data.stays import read_stays
from jaxtrip.trips.inputs.dataset import load_dataset
from jaxtrip.trips.inputs.encoding import encode, fit_vocabularies, trip_ends
from jaxtrip.trips.inputs.features import PAPER_FEATURES, features_for
from jaxtrip.trips.inputs.folds import NEVER_HELD_OUT
from jaxtrip.trips.model.weights import gather_features
from tests.helpers import bookings


def test_the_fourteen_features_by_hand():
    frame = bookings({"t": [11, 22]}).assign(
        checkin=["2016-12-29", "2017-01-03"],  # A Thursday and a Tuesday.
        checkout=["2016-12-31", "2017-01-08"],
        hotel_country=["A", "B"],
        booker_country=["C", "D"],
        affiliate_id=[5, 6],
        device_class=["mobile", "tablet"],
    )
    stays = read_stays(frame, BOOKINGS)
    vocabularies = fit_vocabularies(PAPER_FEATURES, stays)
    codes = encode(PAPER_FEATURES, stays, vocabularies)
    counts = {name: np.ones(len(values), int) for name, values in vocabularies.items()}
    current, following = jnp.asarray(codes[:2, None, None])
    inputs = gather_features(PAPER_FEATURES, counts, current, following)[0][0, 0]
    named = zip(PAPER_FEATURES.inputs, np.asarray(inputs), strict=True)
    assert [vocabularies[name].decode(code) for name, code in named] == [
        *("11", "A", "C", "5", "mobile", "3", "12", "2016", "2"),
        *("3", "1", "5", "D", "6"),
    ]


def test_unseen_values_are_unknown(dataset):
    stays = read_stays(bookings({"t": ["Atlantis"]}, start="2030-01-01"), BOOKINGS)
    codes = encode(PAPER_FEATURES, stays, dataset.vocabularies)[0]
    assert (codes[PAPER_FEATURES.indices(("item", "hotel_country", "year"))] == UNKNOWN).all()
    assert (codes[PAPER_FEATURES.indices(("device", "month"))] != UNKNOWN).all()


def test_a_folder_adds_the_visible_test_stays_and_a_file_does_not(world, folder, dataset):
    alone = load_dataset(folder / "train_set.csv", Config())
    assert alone.stays.fingerprint == dataset.stays.fingerprint
    both = load_dataset(folder, Config())
    assert len(both.stays) - len(dataset.stays) == (world.test["city_id"] != 0).sum()
    assert set(both.stays.trip_ids[both.folds == NEVER_HELD_OUT]) == set(world.truth["utrip_id"])
    assert "0" not in both.vocabularies["item"].values
    assert (both.items != UNKNOWN).all()


def test_only_a_trips_real_last_stay_is_marked_as_its_end(folder):
    both = load_dataset(folder, Config(ends_trip=True))
    last_rows = both.stays.starts + both.stays.lengths - 1
    marked = np.flatnonzero(trip_ends(both.features, both.codes, both.vocabularies)[0])
    assert marked.tolist() == last_rows[both.folds != NEVER_HELD_OUT].tolist()


def test_the_calendar_by_hand():
    frame = bookings({"a": [1, 2, 3], "b": [1]}).assign(
        checkin=["2016-12-29", "2017-01-03", "2017-03-01", "2017-01-04"],
        checkout=["2016-12-31", "2017-01-08", "2017-03-06", "2017-01-05"],  # Sat, Sun, Mon, Thu.
    )
    stays, features = read_stays(frame, BOOKINGS), features_for(BOOKINGS, Config(calendar=True))
    vocabularies = fit_vocabularies(features, stays)
    codes = encode(features, stays, vocabularies)[:-1]
    assert features.current == PAPER_FEATURES.current
    assert {
        name: vocabularies[name].decode(codes[:, features.index(name)]).tolist()
        for name in set(features.following) - set(PAPER_FEATURES.following)
    } == {"checkout_weekday": ["5", "6", "0", "3"], "trip_days": ["0", "5", "30", "0"]}
