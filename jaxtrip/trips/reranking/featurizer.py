"""All that the reranker is told of its candidates: by the counts, and of the traveller."""

import dataclasses

import jax
import numpy as np

from jaxtrip.trips.inputs.histories import Histories
from jaxtrip.trips.inputs.places import PlaceTable
from jaxtrip.trips.inputs.prefixes import Prefixes
from jaxtrip.trips.model.weights import Params
from jaxtrip.trips.reranking import traveller
from jaxtrip.trips.reranking.features import CandidateFeatures, CountFeaturizer, as_live
from jaxtrip.trips.reranking.history_features import HistoryFeatures
from jaxtrip.trips.reranking.place_features import place_features


@dataclasses.dataclass(frozen=True, eq=False)
class Featurizer:
    """Of one model. Without a `traveller` network, it has only the counts."""

    by_counts: CountFeaturizer
    is_offered: np.ndarray
    places: PlaceTable | None
    traveller: Params | None

    def __call__(
        self,
        prefixes: Prefixes,
        codes: np.ndarray,
        histories: Histories | None,
        not_live: CandidateFeatures | None = None,
    ) -> CandidateFeatures:
        """For prefixes of the encoded stays, whose users have these histories.

        For live prefixes, `not_live` may be the features that they had with their next stays.
        """
        if self.traveller is None or histories is None:
            return self.by_counts(prefixes, codes) if not_live is None else as_live(not_live)
        size = traveller.PREFIXES_AT_ONCE
        parts = [
            self._with_traveller(self.traveller, prefixes[start : start + size], codes, histories)
            for start in range(0, len(prefixes), size)
        ]
        return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)

    def _with_traveller(
        self, params: Params, prefixes: Prefixes, codes: np.ndarray, histories: Histories
    ) -> CandidateFeatures:
        history = HistoryFeatures(histories, prefixes)
        inputs = traveller.traveller_inputs(history, self.places, self.is_offered)
        counted = self.by_counts(prefixes, codes, inputs.items)
        probabilities = np.zeros(counted.items.shape, np.float32)
        probabilities[:, : inputs.items.shape[1]] = traveller.probabilities(params, inputs)
        of_candidates = [
            np.ones_like(probabilities),
            probabilities > 0,
            np.log1p(1e4 * probabilities) / 4,
            np.sqrt(probabilities),
        ]
        features = [
            np.stack(of_candidates, axis=-1),
            history.of_candidates(counted.items)[..., :6],
            np.repeat(inputs.prefix_features[:, None, :7], len(counted.items.T), axis=1),
        ]
        if self.places is not None:
            features.append(place_features(self.places, history, counted.items))
        return counted._replace(
            traveller_probabilities=probabilities,
            traveller_features=np.concatenate(features, axis=-1, dtype=np.float32),
        )


def offered_with(places: PlaceTable | None, item_stays: np.ndarray | jax.Array) -> np.ndarray:
    """The items that a reranked model may give: those trained on, and any listed place."""
    is_trained = np.asarray(item_stays) > 0
    return is_trained if places is None else is_trained | places.is_listed
