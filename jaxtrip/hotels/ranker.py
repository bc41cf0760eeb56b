"""Expedia's ranker: a small network over the live features and the vectors, trained on pairs."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array

from jaxtrip.data.events import Events
from jaxtrip.hotels import live
from jaxtrip.hotels.descent import Batch, Epochs, descend
from jaxtrip.hotels.model import Model

_PARTS, _FEWEST_LISTS, _MOST_LISTS = 3, 100, 30_000
_HIDDEN, _PAIRS_PER_STEP, _DECAY = 32, 512, 3e-4


@dataclasses.dataclass(frozen=True)
class _Training:
    seed: int
    epochs: int = 6
    learning_rate: float = 0.2


def inputs(model: Model, candidates: live.Candidates, features: pd.DataFrame) -> np.ndarray:
    own, places = features.to_numpy(np.float32), candidates.positions + 1
    missing = features.filter(like="similarity").isna()
    columns = np.nan_to_num(own), missing, np.log(places), 1 / places
    return np.column_stack([*columns, model.embedding.directions[candidates.hotels]]).astype("f")


def scores(params: dict[str, Any], inputs: Any) -> Any:
    """In NumPy or in JAX, as its arguments are."""
    hidden = (inputs @ params["hidden"] + params["shift"][None]).clip(min=0)
    return hidden @ params["output"] + inputs @ params["direct"]


def pairwise_loss(chosen: Array, passed_over: Array) -> Array:
    return jax.nn.softplus(passed_over - chosen).sum()


def fit(model: Model, events: Events, refit: Callable[[Events], Model]) -> dict[str, np.ndarray]:
    """Its params, or none if too few lists show the hotel that was chosen from them.

    Features come from vectors that were `refit` without the session. On sessions that they were
    fitted to, similarities would give the answer away and the ranker would learn to trust them.
    """
    rng, codes = np.random.default_rng(model.config.seed), model.inventory.encode(events)
    rows = np.unique(events.shown.rows)
    rows = rows[events.latest(rows, live.MOMENTS)]
    rows = np.sort(rng.permutation(rows[events.is_interest[rows]])[:_MOST_LISTS])
    if len(rows) < _FEWEST_LISTS or len(events.starts) < _FEWEST_LISTS:
        return {}
    part_of_row = (rng.permutation(len(events.starts)) % _PARTS)[events.session_of_row]
    chosen, passed_over = [], []
    for part in range(_PARTS):
        others, own = refit(events.select(part_of_row != part)), rows[part_of_row[rows] == part]
        candidates = live.shown_at(others, events, own)
        features = live.features(others, events.up_to(own, live.RECENT), candidates)
        hotels = model.inventory.hotels.encode(
            pd.Series(others.inventory.hotels.decode(candidates.hotels))
        )
        table = inputs(model, candidates._replace(hotels=hotels), features)
        is_chosen, answer_at = hotels == codes[own][candidates.sessions], np.full(len(own), -1)
        answer_at[candidates.sessions[is_chosen]] = np.flatnonzero(is_chosen)
        rivals = ~is_chosen & (answer_at[candidates.sessions] >= 0)
        chosen.append(table[answer_at[candidates.sessions[rivals]]])
        passed_over.append(table[rivals])
    pairs = np.stack([np.concatenate(chosen), np.concatenate(passed_over)], axis=1)
    return _train(pairs, model.config.seed) if len(pairs) >= _FEWEST_LISTS else {}


def _train(pairs: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    width, rng = pairs.shape[-1], np.random.default_rng(seed)
    params = {
        "hidden": rng.standard_normal((width, _HIDDEN), np.float32) / np.float32(width**0.5),
        "shift": np.zeros(_HIDDEN, np.float32),
        "output": np.zeros(_HIDDEN, np.float32),
        "direct": np.zeros(width, np.float32),
    }

    def batches(rng: np.random.Generator) -> Iterator[Batch]:
        steps = max(len(pairs) // _PAIRS_PER_STEP, 32)
        for own in rng.integers(len(pairs), size=(steps, _PAIRS_PER_STEP)):
            yield Batch({}, pairs[own], _PAIRS_PER_STEP)

    def loss(params: dict[str, Array], own: Array) -> Array:
        penalty = _DECAY * len(own) * sum(jnp.square(array).sum() for array in params.values())
        return pairwise_loss(scores(params, own[:, 0]), scores(params, own[:, 1])) + penalty

    return descend(Epochs(), params, (), loss, batches, _Training(seed))
