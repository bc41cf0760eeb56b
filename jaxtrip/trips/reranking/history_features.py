"""What a user's earlier stays say of each item: how often, how lately, after what, and when.

A stored network reads these by position, so their order and scale must not change.
"""

import numpy as np
from scipy.sparse import csr_array

from jaxtrip.core.numerics.sparse import top_per_row
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.trips.inputs.encoding import BLANK
from jaxtrip.trips.inputs.histories import Histories
from jaxtrip.trips.inputs.prefixes import Prefixes

_DAY, _WEEK, _YEAR = 24, 168, 8766
_SATURDAY = 2
"""In days after 1 January 1970."""


class KeyedSums:
    """Sums of some weights of the earlier stays, by prefix and by a key such as the item."""

    def __init__(
        self, prefix: np.ndarray, keys: np.ndarray, weights: np.ndarray, count: int
    ) -> None:
        """`weights` is [stay, weight], and there are `count` prefixes."""
        self._cells, cell_of_stay = np.unique(prefix << 32 | keys, return_inverse=True)
        stays = np.arange(len(keys))
        ones, shape = (keys != UNKNOWN).astype(np.float32), (len(self._cells) + 1, len(keys))
        self.sums = csr_array((ones, (cell_of_stay, stays)), shape=shape) @ weights
        self.totals = csr_array((ones, (prefix, stays)), shape=(count, len(keys))) @ weights
        self.prefix, self.keys = self._cells >> 32, self._cells & 0xFFFFFFFF
        self.latest = np.zeros(len(self._cells) + 1, int)
        self.latest[cell_of_stay[::-1]] = stays[::-1]

    def find(self, keys: np.ndarray) -> np.ndarray:
        """The row of `sums` for each of [prefix, candidate]. The last row is of an absent key."""
        wanted = np.arange(len(keys))[:, None] << 32 | keys
        cells = np.searchsorted(self._cells, wanted)
        is_present = (np.append(self._cells, -1)[cells] == wanted) & (keys != UNKNOWN)
        return np.where(is_present, cells, len(self._cells))

    def shares(self, keys: np.ndarray) -> np.ndarray:
        """[prefix, candidate, weight]: the root of each key's share, shrunk if there is little."""
        return np.sqrt(self.sums[self.find(keys)] / (self.totals[:, None] + 0.5))


class HistoryFeatures:
    """Of some prefixes. Each earlier stay is weighed by how like the coming one it is."""

    def __init__(self, histories: Histories, prefixes: Prefixes) -> None:
        self.past = past = histories.past(prefixes)
        self._histories, self._count = histories, len(prefixes)
        self.items, latest = histories.items[past.stay], histories.latest(prefixes)
        self.last_items = histories.items[latest]
        lacks_times = np.bincount(past.prefix, np.isnan(histories.hours[past.stay]), self._count)
        no_times = np.where((lacks_times > 0) | histories.is_timeless[prefixes.first], np.nan, 0)
        self._last_hours = histories.hours[latest] + no_times
        self._next_hours = histories.next_hours[prefixes.following] + no_times
        self._now = np.fmax(self._last_hours, self._next_hours)
        self._lengths = prefixes.lengths
        self._trip_hours = self._now - histories.hours[histories.index[prefixes.first]]
        self._second_last_items = histories.items[histories.latest(prefixes, 1)]
        self.weights = self._weights()
        self._sums = self.summed_by(self.items, list(self.weights.values()))

    def summed_by(self, keys: np.ndarray, weights: list[np.ndarray]) -> KeyedSums:
        """The sums of `weights`, by each earlier stay's key."""
        stacked = np.stack(weights, dtype=np.float32).T * self.past.weight[:, None]
        return KeyedSums(self.past.prefix, keys, stacked, self._count)

    def earlier_items(self, steps: int) -> np.ndarray:
        """For each earlier stay, the item so many steps before it."""
        return self._histories.items[
            np.where(self.past.earlier >= steps, self.past.stay - steps, BLANK)
        ]

    def favourites(self, is_offered: np.ndarray, count: int) -> csr_array:
        """[prefix, item]: those with the largest shares of all the weights."""
        sums = self._sums
        scores = (sums.sums[:-1] / (sums.totals[sums.prefix] + 0.5)).sum(axis=1)
        kept, shape = is_offered[sums.keys], (self._count, len(is_offered))
        return top_per_row(
            csr_array((scores[kept], (sums.prefix[kept], sums.keys[kept])), shape), count
        )

    def of_candidates(self, items: np.ndarray) -> np.ndarray:
        """[prefix, candidate, feature], all 0 for an item that the user has not been to."""
        sums, cells = self._sums, self._sums.find(items)
        is_visited, latest = cells < len(sums.keys), sums.latest[cells]
        steps = np.append(self.past.steps, 0)[latest]
        age = self._now[:, None] - self._histories.hours[np.append(self.past.stay, BLANK)[latest]]
        lately = [
            np.ones(items.shape),
            steps == 0,
            1 - np.log1p(steps) / 4,
            np.nan_to_num(1 - np.log(abs(age) + 0.05) / 4),
            np.nan_to_num(np.cos(2 * np.pi * age / _DAY)),
        ]
        of_latest = np.stack(lately, axis=-1, dtype=np.float32) * is_visited[..., None]
        return np.concatenate([of_latest, np.log1p(sums.sums[cells]) / 2, sums.shares(items)], -1)

    def of_prefixes(self) -> np.ndarray:
        """[prefix, feature]"""
        sums, pause = self._sums, self._next_hours - self._last_hours
        stays, distinct = sums.totals[:, 0], np.bincount(sums.prefix, minlength=self._count)
        is_repeat = self.items == self.earlier_items(1)
        repeats = np.bincount(self.past.prefix, is_repeat * self.past.weight, self._count)
        day = 2 * np.pi * self._now / _DAY
        features = [
            np.log1p(stays) / 4,
            distinct / (np.bincount(self.past.prefix, minlength=self._count) + 1),
            np.sqrt(repeats / (stays + 1)),
            np.log1p(sums.totals[:, list(self.weights).index("after the last")]) / 2,
            ~np.isnan(self._now),
            ~np.isnan(pause),
            np.log(pause + 0.02) / 3,
            np.log1p(self._lengths) / 2,
            np.log1p(np.where(self._lengths > 0, self._trip_hours, 0)) / 3,
            np.sin(day),
            np.cos(day),
            _is_weekend(self._now),
        ]
        return np.nan_to_num(np.stack(features, axis=-1, dtype=np.float32))

    def _weights(self) -> dict[str, np.ndarray]:
        past, hours = self.past, self._histories.hours

        def before(moments: np.ndarray, index: np.ndarray) -> np.ndarray:
            return (moments[past.prefix] - hours[index]).astype(np.float32)

        previous = np.where(past.earlier > 0, past.stay - 1, BLANK)
        age, before_next = before(self._now, past.stay), before(self._next_hours, past.stay)
        before_last = before(self._last_hours, previous)
        last, steps = self.last_items[past.prefix], past.steps.astype(np.float32)
        last = np.where(last == UNKNOWN, -1, last)
        after_last, two_before = self.earlier_items(1) == last, self.earlier_items(2)
        at_next_hour, at_last_hour = _near(before_next, _DAY, 1.5), _near(before_last, _DAY, 1.5)
        pauses = np.log(np.float32(0.1) + (hours[past.stay] - hours[previous]).astype(np.float32))
        pause = np.log(0.1 + self._next_hours - self._last_hours).astype(np.float32)[past.prefix]
        like_pause = np.nan_to_num(np.exp(-np.square(pauses - pause)))
        lately = np.exp(-steps / 100)
        is_same_kind_of_day = _is_weekend(hours[past.stay]) == _is_weekend(self._now)[past.prefix]
        return {
            "visits": np.ones(len(steps), np.float32),
            "a few steps ago": np.exp(-steps / 4),
            "some steps ago": np.exp(-steps / 20),
            "many steps ago": lately,
            "in this trip": steps < self._lengths[past.prefix],
            "first in this trip": steps + 1 == self._lengths[past.prefix],
            "within a day": np.nan_to_num(np.exp(-age / (_DAY / 2))),
            "within a week": np.nan_to_num(np.exp(-age / _WEEK)),
            "within six weeks": np.nan_to_num(np.exp(-age / (6 * _WEEK))),
            "after the last": after_last,
            "after the last, lately": after_last * np.exp(-steps / 30),
            "before the last": (self._histories.items[past.stay + 1] == last) & (steps > 0),
            "two after the last": two_before == last,
            "after the last two": after_last & (two_before == self._second_last_items[past.prefix]),
            "after this hour": at_last_hour * lately,
            "after the last at this hour": after_last * at_last_hour,
            "after this hour of the week": _near(before_last, _WEEK, 4),
            "on this kind of day": is_same_kind_of_day * lately * ~np.isnan(age),
            "in this season": _near(age, _YEAR, 30 * _DAY),
            "at the next time": _near(before_next, _DAY, 0.4) * lately,
            "at the next hour": at_next_hour,
            "at the next hour, lately": at_next_hour * np.exp(-steps / 30) * is_same_kind_of_day,
            "at the next hour of the week": _near(before_next, _WEEK, 2),
            "after such a pause": like_pause * lately,
            "after the last and such a pause": like_pause * after_last,
        }


def _near(hours: np.ndarray, period: float, width: float) -> np.ndarray:
    """1 for a whole number of periods, falling off over about `width`; and 0 for NaN."""
    offset = hours - period * np.round(hours / period)
    return np.nan_to_num(np.exp(np.square(offset) * np.float32(-0.5 / width**2)), copy=False)


def _is_weekend(hours: np.ndarray) -> np.ndarray:
    days = hours / _DAY - _SATURDAY
    return days - 7 * np.floor(days / 7) < 2
