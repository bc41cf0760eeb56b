"""The count tables that the reranker reads, cut to each row's largest entries."""

import dataclasses
from collections.abc import Mapping

import numpy as np
from scipy.sparse import csr_array, diags_array

from jaxtrip.core.numerics.sparse import (
    normalize_rows,
    pruned_product,
    top_per_row,
    without_diagonal,
)
from jaxtrip.core.progress import phase
from jaxtrip.trips.reranking.counts import CountTables

WALK_WIDTH = 32
_ENTRIES_PER_ITEM = 128
_PARTS = ("data", "indices", "indptr")


@dataclasses.dataclass(frozen=True, eq=False)
class PrunedCounts:
    """Its size follows the number of items, however long the trips or popular an item.

    The tables are [item, item], except `in_region`. A workdir stores the fields by name.
    """

    stays: np.ndarray
    repeat_rate: np.ndarray
    return_rate: np.ndarray
    """Smoothed and scaled to about 1: of staying twice in a row, and of stays per trip."""
    successors: csr_array
    predecessors: csr_array
    cooccurring: csr_array
    similar: csr_array
    walk: csr_array
    in_region: csr_array

    @classmethod
    @phase("counting")
    def of(cls, counts: CountTables) -> "PrunedCounts":
        """Multiplies and prunes a block of rows at a time."""
        membership, trips_by_item = counts.membership, counts.trips_by_item
        trips = np.maximum(membership.sum(axis=0), 1)
        # Two items of a short trip are more closely linked than two of a long one.
        by_length = csr_array(diags_array(1 / membership.sum(axis=1)) @ membership)

        def cosines(links: csr_array, rows: slice) -> csr_array:
            links = without_diagonal(links, rows)
            links.data *= trips[links.indices] ** -0.5
            links.data *= np.repeat(trips[rows] ** -0.5, np.diff(links.indptr))
            return top_per_row(links, _ENTRIES_PER_ITEM)

        def steps(links: csr_array, rows: slice) -> csr_array:
            return top_per_row(normalize_rows(without_diagonal(links, rows)), WALK_WIDTH)

        return cls(
            stays=counts.stays,
            repeat_rate=4 * (counts.transitions.diagonal() + 0.2) / (counts.stays + 2),
            return_rate=2 * np.log((counts.stays + 2) / (trips + 1.6)),
            successors=_top_shares(counts.transitions),
            predecessors=_top_shares(csr_array(counts.transitions.T)),
            cooccurring=pruned_product(trips_by_item, membership, lambda b, _: _top_shares(b)),
            similar=pruned_product(trips_by_item, by_length, cosines),
            walk=pruned_product(trips_by_item, by_length, steps),
            in_region=_top_shares(counts.by_region),
        )

    @classmethod
    def from_stored(cls, stored: Mapping[str, np.ndarray]) -> "PrunedCounts":
        """The inverse of `to_stored`."""

        def restored(name: str) -> np.ndarray | csr_array:
            if name in stored:
                return stored[name]
            data, indices, ends = (stored[f"{name}.{part}"] for part in _PARTS)
            table = csr_array((data, indices, ends), shape=(len(ends) - 1, len(stored["stays"])))
            table.check_format()
            return table

        return cls(*(restored(field.name) for field in dataclasses.fields(cls)))

    def to_stored(self) -> dict[str, np.ndarray]:
        """As plain arrays."""
        stored = {}
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                stored[name] = value
            else:
                stored |= {f"{name}.{part}": getattr(value, part) for part in _PARTS}
        return stored


def _top_shares(counts: csr_array) -> csr_array:
    return top_per_row(normalize_rows(counts), _ENTRIES_PER_ITEM)
