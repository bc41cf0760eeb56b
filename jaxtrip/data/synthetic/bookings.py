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
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jaxtrip.core.dtypes import TEXT
from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.files import PathLike, atomic_write
from jaxtrip.data import challenge

SMALLEST_SCALE, LARGEST_SCALE = 0.001, 20.0
_DEMO_SCALE, _DEMO_CITIES = 0.02, 100

# The challenge's published figures.
_TRAIN_TRIPS, _TRAIN_STAYS = 217_686, 1_166_835
_TEST_TRIPS, _TEST_STAYS = 70_662, 378_667
_USERS = 200_153
_CITIES = 39_901
_CITIES_WITH_ONE_STAY = 12_045
_STAYS_OF_BUSIEST_CITY = 11_242
_COUNTRIES = 195
_AFFILIATES = 3_254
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
    """Generated bookings, in the layout of the challenge's three files.

    Attributes:
        train: One row per stay.
        test: Further trips. The last stay of each is concealed, with a `city_id` of 0.
        truth: For each test trip, the city and the country that were concealed.

    Example:
        >>> list(world.truth.columns)
        ['utrip_id', 'city_id', 'hotel_country']
    """

    train: pd.DataFrame
    test: pd.DataFrame
    truth: pd.DataFrame

    def write(self, folder: PathLike) -> None:
        """Writes train_set.csv, test_set.csv and ground_truth.csv, but never over other data.

        Args:
            folder: Where to write them. It is made if it does not exist.

        Example:
            >>> world.write("generated")
            >>> len(pd.read_csv("generated/train_set.csv")) == len(world.train)
            True
        """
        folder = Path(folder).expanduser()
        parts = {
            challenge.TRAIN: self.train,
            challenge.TEST: self.test,
            challenge.TRUTH: self.truth,
        }
        with contextlib.ExitStack() as outputs:
            for part, frame in parts.items():
                scratch = outputs.enter_context(atomic_write(folder / f"{part}.csv"))
                frame.to_csv(scratch, index=False, lineterminator="\n")
                present = challenge.find_part(folder, part)
                if present and not filecmp.cmp(present, scratch, shallow=False):
                    raise JaxtripError(f"{present} holds other data: choose another folder")


def generate(scale: float = 1.0, seed: int = 0) -> Generated:
    """Generates bookings of the challenge's shape. They say nothing of accuracy on real trips.

    Args:
        scale: The size, from 0.001 to 20, where 1 is the challenge's 1,166,835 training stays.
        seed: The same seed gives the same tables.

    Returns:
        The frames `train`, `test` and `truth`, with `write` to save them.

    Example:
        >>> world = jaxtrip.generate(scale=0.002)
        >>> len(world.train), len(world.truth)
        (2334, 141)
    """
    if not SMALLEST_SCALE <= scale <= LARGEST_SCALE:
        raise JaxtripError(f"scale must be from {SMALLEST_SCALE} to {LARGEST_SCALE:g}, not {scale}")
    if seed < 0:
        raise JaxtripError(f"seed must be at least 0, not {seed}")
    sizes = _city_sizes(round(_CITIES * scale), round(_TRAIN_STAYS * scale), scale)
    return _generate(scale, seed, sizes).bookings


class Ring(NamedTuple):
    """Generated bookings, and the world that they are of."""

    bookings: Generated
    cities: np.ndarray
    """Their ids, in their order round the ring."""


def demo_world() -> Ring:
    """A small world with many trips through each city, in which the way so far tells the way on."""
    stays = round(_TRAIN_STAYS * _DEMO_SCALE)
    shares = np.cumsum((np.arange(_DEMO_CITIES) + 10.0) ** -0.6)
    sizes = np.diff(np.round(stays * shares / shares[-1]).astype(int), prepend=0)
    return _generate(_DEMO_SCALE, 0, sizes, stride=1.5, countries=5)


def _generate(
    scale: float, seed: int, sizes: np.ndarray, stride: float = 0.3, countries: int = 0
) -> Ring:
    """Cities have these `sizes` in training stays, and a `stride` is a share of the largest."""
    rng = np.random.default_rng(seed)
    train_lengths = _trip_lengths(rng, _TRAIN_TRIPS, _TRAIN_STAYS, scale, shortest=1)
    test_lengths = _trip_lengths(rng, _TEST_TRIPS, _TEST_STAYS, scale, shortest=4)
    lengths = np.concatenate([train_lengths, test_lengths])
    train_size, starts = int(train_lengths.sum()), np.cumsum(lengths) - lengths
    trip = np.repeat(np.arange(len(lengths)), lengths)

    city_sizes = rng.permutation(sizes)
    nights = _nights(rng, len(trip))
    variety = min(scale, 1) ** 0.5  # A smaller world has fewer countries and affiliates.
    country_shares = _shares((0.12, 0.10, 0.09), countries or round(_COUNTRIES * variety), 2.2)
    borders = np.cumsum(country_shares)[:-1]
    places = _walk(rng, lengths, nights, borders, stride * city_sizes.max() / train_size)
    city = _cut_into_cities(places, city_sizes)
    city_centres = (np.cumsum(city_sizes) - city_sizes / 2) / train_size
    country = _country_of_cities(rng, city_centres, borders)[city]
    checkin = _checkins(rng, lengths, nights, places[starts])
    users, trip_ids = _users(rng, len(train_lengths), len(test_lengths))
    city_ids = rng.permutation(len(city_sizes)) + 1
    device = _choices_by_trip(rng, list(_DEVICES.values()), trip, change_rate=0.1)
    affiliate_shares = _shares((0.24, 0.15, 0.08, 0.07), round(_AFFILIATES * variety))
    affiliate = _choices_by_trip(rng, affiliate_shares, trip, change_rate=0.25)
    booker_country = _choices_by_trip(rng, _BOOKER_SHARES, trip, change_rate=0.01)

    stays = pd.DataFrame(
        {
            "user_id": users[trip],
            "checkin": checkin,
            "checkout": checkin + nights.astype("timedelta64[D]"),
            "city_id": city_ids[city],
            "device_class": np.array(list(_DEVICES))[device],
            "affiliate_id": affiliate + 1,
            "booker_country": _country_names(booker_country),
            "hotel_country": _country_names(country),
            "utrip_id": trip_ids[trip],
        }
    )
    last_rows = (starts + lengths - 1)[len(train_lengths) :]
    return Ring(_split_and_conceal(stays, train_size, last_rows), city_ids)


def _split_and_conceal(stays: pd.DataFrame, train_size: int, last_rows: np.ndarray) -> Generated:
    """The first rows are train. Of the rest, the `last_rows` lose their city to the truth."""
    truth = stays.loc[last_rows, ["utrip_id", "city_id", "hotel_country"]]
    stays.loc[last_rows, ["city_id", "hotel_country"]] = (0, None)
    test_columns = [*stays.columns.drop(["city_id", "hotel_country"]), "city_id", "hotel_country"]
    parts = stays.iloc[:train_size], stays.iloc[train_size:][test_columns], truth
    return Generated(*(part.reset_index(drop=True) for part in parts))


def _trip_lengths(
    rng: np.random.Generator, trips: int, stays: int, scale: float, shortest: int
) -> np.ndarray:
    """Lengths with the published distribution, which add up to exactly the scaled `stays`."""
    tail = 0.72 ** np.arange(_LONGEST_TRIP - len(_TRIPS_BY_LENGTH))
    tail *= (_TRAIN_TRIPS - sum(_TRIPS_BY_LENGTH)) / tail.sum()
    counts = np.concatenate([_TRIPS_BY_LENGTH, tail])[shortest - 1 :]
    quantiles = (np.arange(round(trips * scale)) + 0.5) / round(trips * scale)
    lengths = shortest + np.searchsorted(np.cumsum(counts) / counts.sum(), quantiles)
    if scale >= 1:
        lengths[-1] = _LONGEST_TRIP
    # The longest trips, whose lengths are not published, absorb the difference in stays.
    missing = round(stays * scale) - lengths.sum()
    absorbing = len(lengths) // 300 + 20
    np.add.at(lengths, -2 - np.arange(abs(missing)) % absorbing, np.sign(missing))
    return rng.permutation(lengths)


def _city_sizes(cities: int, stays: int, scale: float) -> np.ndarray:
    """Stays per city: the published quartiles below, a Zipf-Mandelbrot curve above."""
    top = cities // 4
    quantiles = np.arange(cities - top) / cities
    known_quantiles = 0, _CITIES_WITH_ONE_STAY / _CITIES, 0.46, 0.55, 0.75
    rare = np.interp(quantiles, known_quantiles, (1, 2, 3, 4, 9.2)).astype(int)
    busiest, ranks = round(_STAYS_OF_BUSIEST_CITY * math.sqrt(scale)), np.arange(top)
    # Bisects for the curve's shift at which all the cities together have the wanted stays.
    low, high = 1e-3, 1e6
    for _ in range(60):
        shift = math.sqrt(low * high)
        decay = np.log1p(ranks / shift) / np.log1p(top / shift)
        busy = np.round(busiest * (9 / busiest) ** decay).astype(int)
        if busy.sum() + rare.sum() < stays:
            low = shift
        else:
            high = shift
    missing = stays - busy.sum() - rare.sum()
    np.add.at(busy, 1 + np.arange(abs(missing)) % (top // 2), np.sign(missing))
    return np.concatenate([busy, rare])


def _nights(rng: np.random.Generator, stays: int) -> np.ndarray:
    """Each stay's nights: a mixture of two geometric distributions, up to 30."""
    is_long = rng.random(stays) < 0.02
    return np.minimum(rng.geometric(np.where(is_long, 0.2, 0.598)), 30)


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
        is_leap = rng.random(size) < 0.01
        strides = np.where(is_leap, rng.normal(0, 12, size), strides)
        here = places[rows - 1]
        country = np.searchsorted(borders, here)
        distance = strides * np.minimum(stride, widths[country])
        abroad = country != np.searchsorted(borders, (here + direction[going] * distance) % 1)
        turns_back = abroad & (rng.random(size) < 0.65)
        direction[going[turns_back]] *= -1
        onward = (here + direction[going] * distance) % 1
        ends_at_start = (chance < 0.085) & (lengths[going] == position + 1)
        revisits = chance > 0.985
        earlier = places[first + rng.integers(position, size=size)]
        places[rows] = np.select([ends_at_start, revisits], [places[first], earlier], onward)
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
    """Each city's country, by the arc that its centre is in."""
    countries, cities = len(borders) + 1, len(centres)
    first_cities = np.searchsorted(centres, borders)
    # Every country gets a city, however narrow its arc: these are made strictly increasing.
    steps = np.arange(1, countries)
    slack = np.minimum(first_cities - steps, cities - countries)
    first_cities = np.maximum.accumulate(slack) + steps
    arc_of_city = np.searchsorted(first_cities, np.arange(cities), side="right")
    return rng.permutation(countries)[arc_of_city]


def _checkins(
    rng: np.random.Generator, lengths: np.ndarray, nights: np.ndarray, origins: np.ndarray
) -> np.ndarray:
    """Each stay's first day. A trip's season depends on where on the ring it begins."""
    starts = np.cumsum(lengths) - lengths
    has_gap = rng.random(len(nights)) < 0.01
    spans = nights + np.where(has_gap, rng.integers(1, 4, len(nights)), 0)
    elapsed = np.cumsum(spans) - spans
    latest = (_LAST_DAY - _FIRST_DAY).astype(int) - np.add.reduceat(spans, starts)
    # Most of the ring peaks in August, and one part in eight in winter.
    peak = np.where(origins * 5 % 1 < 0.125, 375, 220)
    is_near_peak = rng.random(len(lengths)) < 0.22
    day = rng.normal(peak, np.where(is_near_peak, 16, 70))
    anytime = (rng.random(len(lengths)) < 0.22) | (day < 0) | (day > latest)
    day = np.where(anytime, rng.random(len(lengths)) * (latest + 1), day).astype(int)
    days = np.repeat(day - elapsed[starts], lengths) + elapsed
    return _FIRST_DAY + days.astype("timedelta64[D]")


def _users(rng: np.random.Generator, train: int, test: int) -> tuple[np.ndarray, np.ndarray]:
    """Each trip's user and id. Some users travel again, and 15% of test trips are theirs."""
    known = round(train * _USERS / _TRAIN_TRIPS)
    returning = rng.random(test) < 0.15
    train_users = np.append(np.arange(known), rng.integers(known, size=train - known))
    test_users = np.where(returning, rng.integers(known, size=test), known + np.arange(test))
    users = 1_000_000 + np.concatenate([np.sort(train_users), np.sort(test_users)])
    numbers = pd.Series(users).groupby(users).cumcount() + 1
    trip_ids = pd.Series(users).astype(TEXT) + "_" + numbers.astype(TEXT)
    return users, trip_ids.to_numpy(object)


def _shares(largest: tuple[float, ...], count: int, exponent: float = 1.25) -> np.ndarray:
    """`count` shares: the published largest, then a power law."""
    tail = (np.arange(count - len(largest)) + 4.0 * exponent) ** -exponent
    return np.concatenate([largest, tail * (1 - sum(largest)) / tail.sum()])


def _choices_by_trip(
    rng: np.random.Generator, shares: ArrayLike, trip: np.ndarray, change_rate: float
) -> np.ndarray:
    """A choice made once per trip, and made afresh for a share `change_rate` of the stays."""
    shares = np.asarray(shares)
    usual = rng.choice(len(shares), trip[-1] + 1, p=shares)[trip]
    changes = rng.random(len(trip)) < change_rate
    return np.where(changes, rng.choice(len(shares), len(trip), p=shares), usual)


def _country_names(numbers: np.ndarray) -> np.ndarray:
    return np.array([f"Country {number + 1}" for number in range(_COUNTRIES)], object)[numbers]
