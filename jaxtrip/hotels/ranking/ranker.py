"""Expedia's ranker: a small network over a session's features and the list, trained on pairs."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array

from jaxtrip.core.numerics.sparse import normalize_rows, ragged_indices
from jaxtrip.core.progress import phase
from jaxtrip.data.events import Events
from jaxtrip.hotels.inference.hotel_model import HotelModel
from jaxtrip.hotels.ranking.list_features import list_features
from jaxtrip.hotels.ranking.session_features import (
    MAX_MOMENTS,
    RECENT_EVENTS,
    HotelCandidates,
    candidate_features,
    is_chosen,
    shown_at,
)
from jaxtrip.hotels.training.adagrad import Params, RowBatch, initial_kernel, train_adagrad
from jaxtrip.hotels.training.epochs import EpochRunner

_FOLDS = 3
_MIN_EXAMPLES = 100
_MAX_LISTS, _LONGEST_LIST = 30_000, 32
_HIDDEN_WIDTH = 32
_LISTS_PER_STEP = 64
_MIN_STEPS_PER_EPOCH = 32
_DECAY = 3e-4
_WITHOUT_PRICES = 0.15
"""The share of lists that lose their prices in training, as a request may."""
_LAYERS = ("hidden", "shift", "output", "direct")

ArrayT = TypeVar("ArrayT", np.ndarray, jax.Array)


@dataclasses.dataclass(frozen=True, eq=False)
class Ranker:
    """One hidden layer with ReLU, beside a linear path."""

    params: Mapping[str, np.ndarray]
    choices: np.ndarray | None
    """[2, hotel]: how often each was chosen from a list, and how often its places would suggest.
    A ranker of format 1 has none, and reads the hotel's vector in place of the newer features."""
    ranks_unknown: bool = False
    """Whether it was fitted without a catalogue, and so on whole lists."""

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Ranker":
        """The inverse of `to_stored`."""
        params = {name: stored[name] for name in _LAYERS}
        return cls(params, stored.get("choices"), stored.get("ranks_unknown", False))

    def to_stored(self) -> dict[str, Any]:
        """Arrays and JSON values."""
        return {**self.params, "choices": self.choices, "ranks_unknown": self.ranks_unknown}

    def recounted(self, model: HotelModel, events: Events) -> "Ranker | None":
        """The same network for another fit, unless it is of format 1 and reads the vectors."""
        if self.choices is None:
            return None
        return dataclasses.replace(self, choices=_count_choices(model, events, _every_list(events)))

    def scores(
        self, model: HotelModel, events: Events, candidates: HotelCandidates, features: pd.DataFrame
    ) -> np.ndarray:
        """Of each candidate, given its `candidate_features`."""
        return network(self.params, _inputs(model, self.choices, events, candidates, features))


def network(params: Mapping[str, ArrayT], inputs: ArrayT) -> ArrayT:
    """A score for each row of inputs."""
    # No Flax layers: these lines also run in NumPy, which compiles for no length of list.
    activations = (inputs @ params["hidden"] + params["shift"][None]).clip(min=0)
    return activations @ params["output"] + inputs @ params["direct"]


@dataclasses.dataclass(frozen=True)
class _RankerSettings:
    seed: int
    epochs: int = 12
    learning_rate: float = 0.2


def pairwise_loss(chosen: Array, passed_over: Array) -> Array:
    """Σ log(1 + Σ exp(another's score - the chosen hotel's)), over [list] and [list, other].

    With one other it is the logistic loss of a pair. With more, those that outscore the chosen
    one count most, as they do for its reciprocal rank.
    """
    return jax.nn.softplus(jax.nn.logsumexp(passed_over, axis=1) - chosen).sum()


@phase("fitting the ranker")
def fit_ranker(
    model: HotelModel, events: Events, refit: Callable[[Events], HotelModel], has_catalog: bool
) -> Ranker | None:
    """Fits a ranker, unless too few lists show the hotel that was chosen from them.

    Features come from vectors that were `refit` without the session. On sessions that they were
    fitted to, similarities would give the answer away and the ranker would learn to trust them.
    """
    rng = np.random.default_rng(model.config.seed)
    every_list = _every_list(events)
    rows = np.sort(rng.permutation(every_list)[:_MAX_LISTS])
    if len(rows) < _MIN_EXAMPLES or len(events.starts) < _MIN_EXAMPLES:
        return None
    fold_of_row = (rng.permutation(len(events.starts)) % _FOLDS)[events.session_of_row]
    among, parts = model.inventory.hotels if has_catalog else None, []
    for fold in range(_FOLDS):
        fold_model = refit(events.select(fold_of_row != fold))
        choices = _count_choices(fold_model, events, every_list[fold_of_row[every_list] != fold])
        held_out = rows[fold_of_row[rows] == fold]
        lists = shown_at(events, held_out, among)
        lists.prices[(rng.random(len(held_out)) < _WITHOUT_PRICES)[lists.rows]] = np.nan
        candidates = HotelCandidates(lists, fold_model.inventory.hotels.encode(lists.items))
        before = events.up_to(held_out, RECENT_EVENTS)
        features = candidate_features(fold_model, before, candidates)
        inputs = _inputs(fold_model, choices, before, candidates, features)
        parts.append(_chosen_first(inputs, lists.rows, is_chosen(events, held_out, lists)))
    inputs, is_listed = map(np.concatenate, zip(*parts, strict=True))
    if len(inputs) < _MIN_EXAMPLES // 2:
        return None
    params = _train(inputs, is_listed, model.config.seed)
    return Ranker(params, _count_choices(model, events, every_list), not has_catalog)


def _every_list(events: Events) -> np.ndarray:
    rows = np.unique(events.shown.rows)
    return rows[events.latest(rows, MAX_MOMENTS) & events.is_interest[rows]]


def _count_choices(model: HotelModel, events: Events, rows: np.ndarray) -> np.ndarray:
    lists = shown_at(events, rows, None)
    chosen, hotels = is_chosen(events, rows, lists), model.inventory.hotels.encode(lists.items)
    of_places = np.bincount(lists.positions, chosen) / np.maximum(np.bincount(lists.positions), 1)
    sums = (
        np.bincount(hotels, x, len(model.inventory)) for x in (chosen, of_places[lists.positions])
    )
    return np.array([*sums], np.float32)


def _inputs(
    model: HotelModel,
    choices: np.ndarray | None,
    events: Events,
    candidates: HotelCandidates,
    features: pd.DataFrame,
) -> np.ndarray:
    """A stored ranker reads these by position."""
    positions, (sessions, hotels) = (
        candidates.positions + 1,
        (candidates.sessions, candidates.hotels),
    )
    columns = [
        np.nan_to_num(features.to_numpy(np.float32)),
        features.filter(like="similarity").isna().to_numpy(),
        np.log(positions),
        1 / positions,
    ]
    if choices is None:
        return np.column_stack([*columns, model.embedding.unit_vectors[hotels]]).astype(np.float32)
    is_counted = (hotels > 0) & (hotels < choices.shape[1])
    chosen, expected = choices[:, hotels * is_counted] * is_counted
    steps = normalize_rows(model.inventory.interests(events)) @ model.inventory.graph.steps
    columns += [
        np.log((chosen + 1) / (expected + 1)),
        np.log1p(expected) / 2,
        np.log1p(1000 * steps[sessions, hotels]) / 4 if len(hotels) else np.zeros(0),
        list_features(events, candidates.lists),
    ]
    return np.column_stack(columns).astype(np.float32)


def _chosen_first(
    inputs: np.ndarray, lists: np.ndarray, chosen: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """[list, place, input] of lists that show their choice and another; and the filled places."""
    is_usable = (np.bincount(lists, chosen) > 0) & (np.bincount(lists) > 1)
    order = np.lexsort([~chosen, lists])
    order = order[is_usable[lists[order]]]
    rows, places = ragged_indices(np.bincount(lists)[is_usable])
    is_kept = places < _LONGEST_LIST
    table = np.zeros((is_usable.sum(), _LONGEST_LIST, inputs.shape[1]), np.float16)
    is_listed = np.zeros(table.shape[:2], bool)
    table[rows[is_kept], places[is_kept]] = inputs[order[is_kept]]
    is_listed[rows[is_kept], places[is_kept]] = True
    return table, is_listed


def _train(inputs: np.ndarray, is_listed: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    width = inputs.shape[-1]
    params = {
        "hidden": initial_kernel(np.random.default_rng(seed), width, _HIDDEN_WIDTH),
        "shift": np.zeros(_HIDDEN_WIDTH, np.float32),
        "output": np.zeros(_HIDDEN_WIDTH, np.float32),
        "direct": np.zeros(width, np.float32),
    }

    def batches(rng: np.random.Generator) -> Iterator[RowBatch]:
        steps = max(len(inputs) // _LISTS_PER_STEP, _MIN_STEPS_PER_EPOCH)
        for drawn in rng.integers(len(inputs), size=(steps, _LISTS_PER_STEP)):
            yield RowBatch({}, (inputs[drawn], is_listed[drawn]), _LISTS_PER_STEP)

    return train_adagrad(EpochRunner(), params, (), _loss, batches, _RankerSettings(seed))


def _loss(params: Params, lists: tuple[Array, Array]) -> Array:
    inputs, is_listed = lists
    scores = network(params, inputs.reshape(is_listed.size, -1).astype(float))
    scores = jnp.where(is_listed, scores.reshape(is_listed.shape), -1e9)
    penalty = _DECAY * len(inputs) * sum(jnp.square(value).sum() for value in params.values())
    return pairwise_loss(scores[:, 0], scores[:, 1:]) + penalty
