"""Yesterday's model, from which tonight's fit goes on."""

import dataclasses

import numpy as np

from jaxtrip.core.vocabulary import Vocabulary
from jaxtrip.hotels.model.embedding import Embedding, Origin
from jaxtrip.hotels.model.inventory import Inventory

SHARE_OF_EPOCHS = 1 / 8
_SQUARES_AT_FIRST, _SQUARES_PER_SESSION = 1.0, 0.5
"""Chosen on validation sessions of trivago. Four times as much does equally well."""


@dataclasses.dataclass(frozen=True, eq=False)
class EarlierFit:
    """Its hotels and vectors."""

    inventory: Inventory
    embedding: Embedding

    def fill(self, table: np.ndarray, hotels: Vocabulary, values: np.ndarray) -> None:
        """Overwrites the rows of the hotels that it had learned, from one of its own tables."""
        rows = self._rows(hotels)
        is_learned = self.embedding.origin[rows] == Origin.LEARNED
        table[is_learned] = values[rows[is_learned]]

    def fill_terms(self, table: np.ndarray, users: Vocabulary) -> None:
        """Likewise for users."""
        rows = np.append(0, self.embedding.terms.encode(users.values.to_series()))
        table[rows > 0] = self.embedding.term_vectors[rows[rows > 0]]

    def squares(self, hotels: Vocabulary) -> np.ndarray:
        """Stands in for Adagrad's sums: the more a hotel was trained, the less it is to move."""
        squares = np.zeros(len(hotels), np.float32)
        self.fill(squares, hotels, _SQUARES_AT_FIRST + _SQUARES_PER_SESSION * self.inventory.counts)
        return squares

    def _rows(self, hotels: Vocabulary) -> np.ndarray:
        return np.append(0, self.inventory.hotels.encode(hotels.values.to_series()))
