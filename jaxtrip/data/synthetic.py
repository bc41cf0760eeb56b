"""Generated bookings with the challenge's published size and statistics.

They are for speed, scale and demos, and are never evidence of accuracy.

The world is a ring. Countries and cities are arcs of it, and a traveller starts anywhere, keeps
a direction, moves by strides and sometimes returns. Cities are cut from the ring only after the
walks, each taking a fixed number of stays, which makes the popularity curve exact.
"""

import contextlib
import dataclasses
import filecmp
import math
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.files import replacing
from jaxtrip.data import challenge

SMALLEST_SCALE, LARGEST_SCALE = 0.001, 20.0

_TRAIN_TRIPS, _TEST_TRIPS, _TRAIN_STAYS, _TEST_STAYS = 217_686, 70_662, 1_166_835, 378_667
_USERS, _CITIES, _COUNTRIES, _AFFILIATES, _BUSIEST_CITY = 200_153, 39_901, 195, 3_254, 11_242
_TRIPS_BY_LENGTH = (
    *(113, 174, 593, 98_356, 49_854, 27_398, 16_101, 9_486),
    *(5_774, 3_573, 2_236, 1_431, 903, 593, 365),
)
_LONGEST_TRIP = 48
_FIRST_DAY, _LAST_DAY = np.datetime64("2015-12-31"), np.datetime64("2017-02-28")
_DEVICES = {"desktop": 0.65, "mobile": 0.28, "tablet": 0.07}
_BOOKER_SHARES = (0.46, 0.25, 0.20, 0.07, 0.02)


@dataclasses.dataclass(frozen=True, eq=False)
class Generated:
    train: pd.DataFrame
    test: pd.DataFrame
    truth: pd.DataFrame

    def write(self, folder: Path) -> None:
        """Writes the challenge's three files, but never over other data."""
        parts = {
            challenge.TRAIN: self.train,
            challenge.TEST: self.test,
            challenge.TRUTH: self.truth,
        }
        with contextlib.ExitStack() as outputs:
            for part, frame in parts.items():
                scratch = outputs.enter_context(replacing(folder / f"{part}.csv"))
                frame.to_csv(scratch, index=False, lineterminator="\n")
                present = challenge.find_part(folder, part)
                if present and not filecmp.cmp(present, scratch, shallow=False):
                    raise JaxtripError(f"{present} holds other data: choose another folder")


def generate(scale: float = 1.0, seed: int = 0) -> Generated:
    """Train, test and ground truth at `scale` times the challenge's size."""
    if not SMALLEST_SCALE <= scale <= LARGEST_SCALE:
        raise JaxtripError(f"scale must be from {SMALLEST_SCALE} to {LARGEST_SCALE:g}, not {scale}")
    if seed < 0:
        raise JaxtripError(f"seed must be at least 0, not {seed}")
    rng = np.random.default_rng(seed)
    train_lengths = _trip_lengths(rng, _TRAIN_TRIPS, _TRAIN_STAYS, scale, shortest=1)
    test_lengths = _trip_lengths(rng, _TEST_TRIPS, _TEST_STAYS, scale, shortest=4)
    lengths = np.concatenate([train_lengths, test_lengths])
    train_size, starts = int(train_lengths.sum()), np.cumsum(lengths) - lengths
    trip = np.repeat(np.arange(len(lengths)), lengths)

    city_sizes = rng.permutation(_city_sizes(round(_CITIES * scale), train_size, scale))
    nights = np.minimum(rng.geometric(np.where(rng.random(len(trip)) < 0.02, 0.2, 0.598)), 30)
    countries = round(_COUNTRIES * min(scale, 1) ** 0.5)
    borders = np.cumsum(_shares((0.12, 0.10, 0.09), countries, exponent=2.2))[:-1]
    places = _walk(rng, lengths, nights, borders, stride=0.3 * city_sizes.max() / train_size)
    city = _cut_into_cities(places, city_sizes)
    city_centres = (np.cumsum(city_sizes) - city_sizes / 2) / train_size
    country = _country_of_cities(rng, city_centres, borders)[city]
    checkin = _checkins(rng, lengths, nights, places[starts])
    users, trip_ids = _users(rng, len(train_lengths), len(test_lengths))
    affiliates = _shares((0.24, 0.15, 0.08, 0.07), round(_AFFILIATES * min(scale, 1) ** 0.5))

    stays = pd.DataFrame(
        {
            "user_id": users[trip],
            "checkin": checkin,
            "checkout": checkin + nights.astype("timedelta64[D]"),
            "city_id": rng.permutation(len(city_sizes))[city] + 1,
            "device_class": np.array(list(_DEVICES))[_habit(rng, [*_DEVICES.values()], trip, 0.1)],
            "affiliate_id": _habit(rng, affiliates, trip, 0.25) + 1,
            "booker_country": _country_names(_habit(rng, _BOOKER_SHARES, trip, 0.01)),
            "hotel_country": _country_names(country),
            "utrip_id": trip_ids[trip],
        }
    )
    last_rows = (starts + lengths - 1)[len(train_lengths) :]
    truth = stays.loc[last_rows, ["utrip_id", "city_id", "hotel_country"]]
    stays.loc[last_rows, ["city_id", "hotel_country"]] = (0, None)
    test_columns = [*stays.columns.drop(["city_id", "hotel_country"]), "city_id", "hotel_country"]
    parts = stays.iloc[:train_size], stays.iloc[train_size:][test_columns], truth
    return Generated(*(part.reset_index(drop=True) for part in parts))


def _trip_lengths(
    rng: np.random.Generator, trips: int, stays: int, scale: float, shortest: int
) -> np.ndarray:
    tail = 0.72 ** np.arange(_LONGEST_TRIP - len(_TRIPS_BY_LENGTH))
    tail *= (_TRAIN_TRIPS - sum(_TRIPS_BY_LENGTH)) / tail.sum()
    counts = np.concatenate([_TRIPS_BY_LENGTH, tail])[shortest - 1 :]
    quantiles = (np.arange(round(trips * scale)) + 0.5) / round(trips * scale)
    lengths = shortest + np.searchsorted(np.cumsum(counts) / counts.sum(), quantiles)
    if scale >= 1:
        lengths[-1] = _LONGEST_TRIP
    # The longest trips, whose lengths are not published, absorb the difference in stays.
    missing = round(stays * scale) - lengths.sum()
    np.add.at(lengths, -2 - np.arange(abs(missing)) % (len(lengths) // 300 + 20), np.sign(missing))
    return rng.permutation(lengths)


def _city_sizes(cities: int, stays: int, scale: float) -> np.ndarray:
    """Stays per city: the published quartiles below, a Zipf-Mandelbrot curve above."""
    top = cities // 4
    quantiles = np.arange(cities - top) / cities
    rare = np.interp(quantiles, (0, 12_045 / _CITIES, 0.46, 0.55, 0.75), (1, 2, 3, 4, 9.2))
    rare = rare.astype(int)
    busiest, ranks = round(_BUSIEST_CITY * math.sqrt(scale)), np.arange(top)
    low, high = 1e-3, 1e6
    for _ in range(60):
        shift = math.sqrt(low * high)
        decay = np.log1p(ranks / shift) / np.log1p(top / shift)
        busy = np.round(busiest * (9 / busiest) ** decay).astype(int)
        low, high = (shift, high) if busy.sum() + rare.sum() < stays else (low, shift)
    missing = stays - busy.sum() - rare.sum()
    np.add.at(busy, 1 + np.arange(abs(missing)) % (top // 2), np.sign(missing))
    return np.concatenate([busy, rare])


def _walk(
    rng: np.random.Generator,
    lengths: np.ndarray,
    nights: np.ndarray,
    borders: np.ndarray,
    stride: float,
) -> np.ndarray:
    """Each stay's place on the ring, in [0, 1)."""
    starts = np.cumsum(lengths) - lengths
    places = np.zeros(lengths.sum())
    places[starts] = rng.random(len(lengths))
    direction = rng.choice([-1, 1], len(lengths))
    widths = np.diff(borders, prepend=0, append=1)
    for position in range(1, lengths.max()):
        going = np.flatnonzero(lengths > position)
        first, rows, size = starts[going], starts[going] + position, len(going)
        # People go further for a longer stay, so the next stay's dates are worth knowing.
        strides = np.where(nights[rows] > 2, 2, 1) + rng.laplace(0, 0.2, size)
        chance = rng.random(size)
        strides = np.where(rng.random(size) < 0.01, rng.normal(0, 12, size), strides)
        here = places[rows - 1]
        country = np.searchsorted(borders, here)
        distance = strides * np.minimum(stride, widths[country])
        abroad = country != np.searchsorted(borders, (here + direction[going] * distance) % 1)
        direction[going[abroad & (rng.random(size) < 0.65)]] *= -1  # Most turn back at a border.
        places[rows] = np.select(
            [(chance < 0.085) & (lengths[going] == position + 1), chance > 0.985],
            [places[first], places[first + rng.integers(position, size=size)]],
            (here + direction[going] * distance) % 1,
        )
    return places


def _cut_into_cities(places: np.ndarray, city_sizes: np.ndarray) -> np.ndarray:
    """Train stays, which come first, fill the cities exactly; test stays go by the borders."""
    train_size = city_sizes.sum()
    order = np.argsort(places[:train_size], kind="stable")
    borders = places[order[np.cumsum(city_sizes)[:-1]]]
    city = np.searchsorted(borders, places, side="right")
    city[order] = np.repeat(np.arange(len(city_sizes)), city_sizes)
    return city


def _country_of_cities(
    rng: np.random.Generator, centres: np.ndarray, borders: np.ndarray
) -> np.ndarray:
    count, borders = len(borders) + 1, np.searchsorted(centres, borders)
    # Every country gets a city, however narrow its arc.
    steps = np.arange(1, count)
    borders = np.maximum.accumulate(np.minimum(borders - steps, len(centres) - count)) + steps
    return rng.permutation(count)[np.searchsorted(borders, np.arange(len(centres)), side="right")]


def _checkins(
    rng: np.random.Generator, lengths: np.ndarray, nights: np.ndarray, origins: np.ndarray
) -> np.ndarray:
    starts = np.cumsum(lengths) - lengths
    spans = nights + np.where(rng.random(len(nights)) < 0.01, rng.integers(1, 4, len(nights)), 0)
    elapsed = np.cumsum(spans) - spans
    latest = (_LAST_DAY - _FIRST_DAY).astype(int) - np.add.reduceat(spans, starts)
    # Most of the ring peaks in August, and one part in eight in winter.
    peak = np.where(origins * 5 % 1 < 0.125, 375, 220)
    day = rng.normal(peak, np.where(rng.random(len(lengths)) < 0.22, 16, 70))
    anytime = (rng.random(len(lengths)) < 0.22) | (day < 0) | (day > latest)
    day = np.where(anytime, rng.random(len(lengths)) * (latest + 1), day).astype(int)
    return _FIRST_DAY + (np.repeat(day - elapsed[starts], lengths) + elapsed).astype(
        "timedelta64[D]"
    )


def _users(rng: np.random.Generator, train: int, test: int) -> tuple[np.ndarray, np.ndarray]:
    """Each trip's user and id. Some users travel again, and 15% of test trips are theirs."""
    known = round(train * _USERS / _TRAIN_TRIPS)
    returning = rng.random(test) < 0.15
    users = 1_000_000 + np.concatenate(
        [
            np.sort(np.append(np.arange(known), rng.integers(known, size=train - known))),
            np.sort(np.where(returning, rng.integers(known, size=test), known + np.arange(test))),
        ]
    )
    numbers = pd.Series(users).groupby(users).cumcount() + 1
    return users, (pd.Series(users).astype("str") + "_" + numbers.astype("str")).to_numpy(object)


def _shares(largest: tuple[float, ...], count: int, exponent: float = 1.25) -> np.ndarray:
    """`count` shares: the published largest, then a power law."""
    tail = (np.arange(count - len(largest)) + 4.0 * exponent) ** -exponent
    return np.concatenate([largest, tail * (1 - sum(largest)) / tail.sum()])


def _habit(
    rng: np.random.Generator, shares: ArrayLike, trip: np.ndarray, change: float
) -> np.ndarray:
    """A choice made once per trip, and made afresh for a share `change` of the stays."""
    shares = np.asarray(shares)
    usual = rng.choice(len(shares), trip[-1] + 1, p=shares)[trip]
    return np.where(
        rng.random(len(trip)) < change, rng.choice(len(shares), len(trip), p=shares), usual
    )


def _country_names(numbers: np.ndarray) -> np.ndarray:
    return np.array([f"Country {number + 1}" for number in range(_COUNTRIES)], object)[numbers]
