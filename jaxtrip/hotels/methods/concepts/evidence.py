"""How well hotels fit concepts. The reviews decide the tier, and the towers help within it."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from jaxtrip.hotels.methods.concepts.fit import ConceptsState
from jaxtrip.hotels.model.embedding import Embedding

_COMPLAINT_WEIGHT, _PRIOR_MENTIONS, _TOWER_WEIGHT, _ODDS_WEIGHT = 2, 10, 0.5, 0.5
"""Chosen on half of TripAdvisor's hotels."""


class Fits(NamedTuple):
    """Each is [hotel, concept]."""

    scores: np.ndarray
    """About 1 where praise outnumbers complaints, 0 where there is neither, and otherwise -1."""
    praise: np.ndarray
    complaints: np.ndarray

    def together(self) -> np.ndarray:
        """A hotel's score for all the concepts at once. Any that drew complaints puts it last."""
        worst = self.scores.min(axis=1)
        is_praised = self.praise > self.complaints
        # So praise for one more concept outweighs any other difference.
        tiers = is_praised.sum(axis=1) + (self.scores - is_praised).mean(axis=1)
        return np.where(worst < -0.5, worst, tiers)


class Evidence:
    """Of one model."""

    def __init__(self, embedding: Embedding[ConceptsState]) -> None:
        self._embedding, mentions = embedding, embedding.state.mentions
        self.has_counts = mentions is not None
        hotels, concepts, *counts = np.zeros((4, 0), int) if mentions is None else mentions
        shape = len(embedding.vectors), len(embedding.terms)
        self._praise, self._complaints = (csc_array((c, (hotels, concepts)), shape) for c in counts)
        self._mentions = (self._praise + self._complaints).sum(axis=1)

    def fits(self, concepts: np.ndarray) -> Fits:
        """Of every hotel."""
        embedding = self._embedding
        praise, complaints = (c[:, concepts].toarray() for c in (self._praise, self._complaints))
        towers = embedding.vectors @ embedding.term_vectors[concepts].T
        towers += embedding.state.concept_bias[concepts]
        shares = praise - _COMPLAINT_WEIGHT * complaints
        shares = shares / (self._mentions[:, None] + _PRIOR_MENTIONS)
        evidence = self._standardised(shares) + _TOWER_WEIGHT * self._standardised(towers)
        evidence += _ODDS_WEIGHT * (np.log1p(praise) - np.log1p(complaints))
        tiers = np.where(praise > complaints, 1, -np.sign(complaints))
        # Unscaled, the towers also tell which of a hotel's unmentioned concepts is likeliest.
        evidence = np.where(tiers == 0, towers, evidence)
        return Fits(tiers + evidence / (2 * abs(evidence) + 8), praise, complaints)

    def _standardised(self, values: np.ndarray) -> np.ndarray:
        """Over the hotels that have reviews, so that adding a hotel changes no other's score."""
        reviewed = values[self._mentions > 0] if self.has_counts else values
        return (values - reviewed.mean(axis=0)) / (reviewed.std(axis=0) + 1e-9)
