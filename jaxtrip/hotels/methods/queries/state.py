"""What a model of queries keeps beside its vectors."""

import dataclasses
from typing import Self

import numpy as np

from jaxtrip.hotels.model.embedding import MethodState, StoredValues

PRIOR_WEIGHTS = {
    "log count": 1.0,
    "name begins with the query": 4.0,
    "name has every word": 4.0,
    "share of the words in the name": 1.0,
    "name is the query": 2.0,
    "searches that went on from such a text": 1.0,
    "share of the words in the name or in such texts": 6.0,
    "vectors of the words": 1.0,
    "vectors of the earlier searches": 0.3,
    "searches that went on from the earlier ones": 1.0,
    "words shared with the earlier searches": 1.0,
    "searched for before": 1.0,
}
"""The features of a completion, and the weights from which their fit starts."""


@dataclasses.dataclass(frozen=True, eq=False)
class QueriesState(MethodState):
    """A model of format 1 has no counts, and the `PRIOR_WEIGHTS`."""

    follows: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros((3, 0), np.int32))
    """[3, pair]: a search's token, a place that its user went on to, and how often."""
    weights: np.ndarray = dataclasses.field(
        default_factory=lambda: np.array([*PRIOR_WEIGHTS.values()])
    )

    @classmethod
    def from_stored(cls, stored: StoredValues) -> Self:
        """The inverse of `to_stored`."""
        return cls(**stored)
