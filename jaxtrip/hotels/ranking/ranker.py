"""Expedia's ranker: a small network over the session features and the vectors, trained on pairs."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array

from jaxtrip.data.events import Events
from jaxtrip.hotels.inference.hotel_model import HotelModel
from jaxtrip.hotels.ranking.session_features import (
    MAX_MOMENTS,
    RECENT_EVENTS,
    HotelCandidates,
    candidate_features,
    shown_at,
)
from jaxtrip.hotels.training.adagrad import Params, RowBatch, initial_kernel, train_adagrad
from jaxtrip.hotels.training.epochs import EpochRunner

_FOLDS = 3
_MIN_EXAMPLES = 100
_MAX_LISTS = 30_000
_HIDDEN_WIDTH = 32
_PAIRS_PER_STEP = 512
_MIN_STEPS_PER_EPOCH = 32
_DECAY = 3e-4

ArrayT = TypeVar("ArrayT", np.ndarray, jax.Array)


@dataclasses.dataclass(frozen=True, eq=False)
class Ranker(Generic[ArrayT]):
    """One hidden layer with ReLU, beside a linear path. Workdirs store the fields by name."""

    hidden: ArrayT
    shift: ArrayT
    """The hidden layer's bias."""
    output: ArrayT
    direct: ArrayT

    def scores(self, inputs: ArrayT) -> ArrayT:
        """A score for each row of `ranker_inputs`."""
        # No Flax layers: these lines also run in NumPy, which compiles for no length of list.
        activations = (inputs @ self.hidden + self.shift[None]).clip(min=0)
        return activations @ self.output + inputs @ self.direct


@dataclasses.dataclass(frozen=True)
class _RankerSettings:
    seed: int
    epochs: int = 6
    learning_rate: float = 0.2


def ranker_inputs(
    model: HotelModel, candidates: HotelCandidates, features: pd.DataFrame
) -> np.ndarray:
    """Each candidate's features, which of them are missing, its position and its unit vector."""
    positions = candidates.positions + 1
    columns = [
        np.nan_to_num(features.to_numpy(np.float32)),
        features.filter(like="similarity").isna().to_numpy(),
        np.log(positions),
        1 / positions,
        model.embedding.unit_vectors[candidates.hotels],
    ]
    return np.column_stack(columns).astype(np.float32)


def pairwise_loss(chosen: Array, passed_over: Array) -> Array:
    """Σ -log sigmoid(the chosen hotel's score - that of another in the same list)."""
    return jax.nn.softplus(passed_over - chosen).sum()


def fit_ranker(
    model: HotelModel, events: Events, refit: Callable[[Events], HotelModel]
) -> Ranker[np.ndarray] | None:
    """Fits a ranker, unless too few lists show the hotel that was chosen from them.

    Features come from vectors that were `refit` without the session. On sessions that they were
    fitted to, similarities would give the answer away and the ranker would learn to trust them.
    """
    rng = np.random.default_rng(model.config.seed)
    rows = np.unique(events.shown.rows)
    rows = rows[events.latest(rows, MAX_MOMENTS)]
    rows = np.sort(rng.permutation(rows[events.is_interest[rows]])[:_MAX_LISTS])
    if len(rows) < _MIN_EXAMPLES or len(events.starts) < _MIN_EXAMPLES:
        return None
    fold_of_row = (rng.permutation(len(events.starts)) % _FOLDS)[events.session_of_row]
    fold_pairs = []
    for fold in range(_FOLDS):
        fold_model = refit(events.select(fold_of_row != fold))
        fold_pairs.append(_pairs(model, fold_model, events, rows[fold_of_row[rows] == fold]))
    pairs = np.concatenate(fold_pairs)
    return _train(pairs, model.config.seed) if len(pairs) >= _MIN_EXAMPLES else None


def _pairs(
    model: HotelModel, fold_model: HotelModel, events: Events, rows: np.ndarray
) -> np.ndarray:
    """[pair, 2, input]: the hotel chosen at each of `rows`, with each other hotel of its list."""
    candidates = shown_at(fold_model.inventory, events, rows)
    features = candidate_features(fold_model, events.up_to(rows, RECENT_EVENTS), candidates)
    # The vectors among the inputs are the final model's, which numbers its hotels differently.
    ids = pd.Series(fold_model.inventory.hotels.decode(candidates.hotels))
    candidates = candidates._replace(hotels=model.inventory.hotels.encode(ids))
    inputs = ranker_inputs(model, candidates, features)

    is_chosen = candidates.hotels == model.inventory.encode(events)[rows][candidates.sessions]
    chosen_in_list = np.full(len(rows), -1)
    chosen_in_list[candidates.sessions[is_chosen]] = np.flatnonzero(is_chosen)
    chosen = chosen_in_list[candidates.sessions]
    negatives = np.flatnonzero(~is_chosen & (chosen >= 0))
    return inputs[np.column_stack([chosen[negatives], negatives])]


def _train(pairs: np.ndarray, seed: int) -> Ranker[np.ndarray]:
    width = pairs.shape[-1]
    initial = Ranker(
        hidden=initial_kernel(np.random.default_rng(seed), width, _HIDDEN_WIDTH),
        shift=np.zeros(_HIDDEN_WIDTH, np.float32),
        output=np.zeros(_HIDDEN_WIDTH, np.float32),
        direct=np.zeros(width, np.float32),
    )

    def batches(rng: np.random.Generator) -> Iterator[RowBatch]:
        steps = max(len(pairs) // _PAIRS_PER_STEP, _MIN_STEPS_PER_EPOCH)
        for drawn in rng.integers(len(pairs), size=(steps, _PAIRS_PER_STEP)):
            yield RowBatch({}, pairs[drawn], _PAIRS_PER_STEP)

    params, settings = dataclasses.asdict(initial), _RankerSettings(seed)
    return Ranker(**train_adagrad(EpochRunner(), params, (), _loss, batches, settings))


def _loss(params: Params, pairs: Array) -> Array:
    ranker = Ranker(**params)
    penalty = _DECAY * len(pairs) * sum(jnp.square(value).sum() for value in params.values())
    return pairwise_loss(ranker.scores(pairs[:, 0]), ranker.scores(pairs[:, 1])) + penalty
