"""What counting alone achieves. Each baseline scores a few items, and popularity ranks the rest."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array, diags_array

from jaxtrip.core.numerics.metrics import MISS, sparse_ranks
from jaxtrip.core.numerics.sparse import normalize_rows, product_sizes, row_blocks, top_per_row
from jaxtrip.core.progress import phase
from jaxtrip.core.threads import in_threads
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.data.io.limits import TRIP_STAYS
from jaxtrip.trips.inputs.histories import Histories
from jaxtrip.trips.inputs.places import PlaceTable
from jaxtrip.trips.inputs.prefixes import Prefixes
from jaxtrip.trips.reranking.counts import CountTables, PrefixStays
from jaxtrip.trips.reranking.featurizer import offered_with

_RECENCY_DECAY = 0.8
_NEIGHBOURS, _TRIPS_SAMPLED_PER_ITEM = 100, 500
_KEPT_SHARES = 16 << 20

Baseline = Callable[[PrefixStays], csr_array]
"""Gives the scores, [prefix, item]."""


def popularity(counts: CountTables) -> Baseline:
    """Scores nothing, which leaves the whole ranking to popularity."""
    return lambda stays: csr_array((len(stays), counts.item_count))


def transitions(counts: CountTables) -> Baseline:
    """The share of each item among the last one's successors."""
    successors = normalize_rows(counts.transitions)
    return lambda stays: stays.by_item(stays.ages == 0, counts.item_count) @ successors


def booking_rule(counts: CountTables, k: int) -> Baseline:
    """The first city, the last, the last one's successors, then its country's most popular."""
    score_successors = transitions(counts)
    popular_in_region = normalize_rows(top_per_row(counts.by_region, k))

    def score(stays: PrefixStays) -> csr_array:
        # Each tier has a range of scores to itself: 8 or more, 4, from 1 to 2, and up to 1.
        is_last, successors = stays.ages == 0, score_successors(stays)
        first_and_last = stays.by_item(8 * stays.is_first + 4 * is_last, counts.item_count)
        local = stays.by_region(is_last, counts.region_count) @ popular_in_region
        return first_and_last.maximum(successors + successors.sign()).maximum(local)

    return score


def summed_shares(counts: CountTables) -> Baseline:
    """The successors' shares plus, decayed by age, each given item's co-occurrence shares."""
    score_successors = transitions(counts)

    def shares_of(items: np.ndarray) -> csr_array:
        return normalize_rows(counts.trips_by_item[items] @ counts.membership)

    # Every block of prefixes has the popular items, whose shares take the longest to count.
    by_popularity = np.argsort(counts.popularity_rank)
    popular = by_popularity[np.cumsum(counts.cooccurrence_sizes[by_popularity]) < _KEPT_SHARES]
    of_popular = shares_of(popular)

    def score(stays: PrefixStays) -> csr_array:
        recency = stays.by_item(_RECENCY_DECAY**stays.ages, counts.item_count)
        others = np.setdiff1d(recency.indices, popular)
        shares = recency[:, popular] @ of_popular + recency[:, others] @ shares_of(others)
        return score_successors(stays) + shares

    return score


def session_knn(counts: CountTables) -> Baseline:
    """The items of the most similar training trips, each weighed by its cosine similarity."""
    membership = counts.membership
    sampled = top_per_row(counts.trips_by_item, _TRIPS_SAMPLED_PER_ITEM)
    unit_trips = sampled @ diags_array(membership.sum(axis=1) ** -0.5)

    def score(stays: PrefixStays) -> csr_array:
        # The prefix's length would scale all its scores alike, so it is left out.
        visited = stays.by_item(np.ones(len(stays.items)), counts.item_count).sign()
        return top_per_row(visited @ unit_trips, _NEIGHBOURS) @ membership

    return score


@phase("scoring the baselines")
def baseline_ranks(
    counts: CountTables, stays: PrefixStays, targets: np.ndarray, k: int, quick: bool = False
) -> dict[str, np.ndarray]:
    """Where each baseline's list of k puts the targets. `quick` leaves out the two slow ones."""
    baselines = {"popularity": popularity(counts), "transitions": transitions(counts)}
    baselines["booking_rule"] = booking_rule(counts, k)  # Many logs go back to their start too.
    if not quick:
        baselines |= {"shares": summed_shares(counts), "session_knn": session_knn(counts)}

    def rank_block(rows: slice) -> list[np.ndarray]:
        prefixes, is_offered = stays[rows], counts.stays > 0
        return [
            _ranks(score(prefixes), targets[rows], counts, k, is_offered)
            for score in baselines.values()
        ]

    blocks = list(row_blocks(_entries_needed(counts, stays, k, quick)))
    ranks = np.hstack([np.zeros((len(baselines), 0), int), *in_threads(rank_block, blocks)])
    return dict(zip(baselines, ranks, strict=True))


def user_history(histories: Histories, prefixes: Prefixes, item_count: int) -> csr_array:
    """The user's own successors of their last item, and then their own visits."""
    past = histories.past(prefixes)
    items, last = histories.items[past.stay], histories.items[histories.latest(prefixes)]
    follows = (past.earlier > 0) & (histories.items[past.stay - 1] == last[past.prefix])
    follows &= (last != UNKNOWN)[past.prefix]
    weights = past.weight * (1 + follows * float(TRIP_STAYS))
    return csr_array((weights, (past.prefix, items)), shape=(len(prefixes), item_count))


def nearest(places: PlaceTable, last_items: np.ndarray, k: int) -> csr_array:
    """The places by their distance from the last one, which comes first itself."""
    items = places.nearest(last_items, k)
    rows, ranks = np.nonzero(items)
    shape = len(items), len(places.is_listed)
    return csr_array(((k - ranks).astype(float), (rows, items[rows, ranks])), shape=shape)


def traveller_ranks(
    counts: CountTables,
    histories: Histories | None,
    places: PlaceTable | None,
    prefixes: Prefixes,
    items: np.ndarray,
    targets: np.ndarray,
    k: int,
) -> dict[str, np.ndarray]:
    """Like `baseline_ranks`, for those that need users or coordinates. `items` are the stays'."""
    baselines: dict[str, Callable[[Prefixes], csr_array]] = {}
    if histories is not None:
        baselines["user_history"] = lambda some: user_history(histories, some, counts.item_count)
    if places is not None and places.points is not None:
        last = np.append(items, np.int32(UNKNOWN))
        baselines["nearest"] = lambda some: nearest(places, last[some.last], k)
    is_offered = offered_with(places, counts.stays)
    chunks = list(row_blocks(np.full(len(targets), 1000)))
    return {
        name: np.concatenate(
            [_ranks(score(prefixes[rows]), targets[rows], counts, k, is_offered) for rows in chunks]
        )
        for name, score in baselines.items()
    }


def _entries_needed(counts: CountTables, stays: PrefixStays, k: int, quick: bool) -> np.ndarray:
    """At most how many entries the scores of each prefix take to make."""
    if quick:
        is_counted, sizes = stays.ages == 0, np.diff(counts.transitions.indptr)
    else:
        trips = np.minimum(np.diff(counts.trips_by_item.indptr), _TRIPS_SAMPLED_PER_ITEM)
        is_counted, sizes = stays.ages >= 0, np.maximum(counts.cooccurrence_sizes, trips)
    given = stays.by_item(is_counted, counts.item_count)
    return product_sizes(given, sizes, sizes.sum()) + stays.lengths + k


def _ranks(
    scores: csr_array, targets: np.ndarray, counts: CountTables, k: int, is_offered: np.ndarray
) -> np.ndarray:
    """By score and then by popularity."""
    scores.data[~is_offered[scores.indices]] = -1
    ranks = sparse_ranks(scores, targets, counts.popularity_rank, counts.popularity_rank[targets])
    return np.where((ranks <= k) & is_offered[targets], ranks, MISS)
