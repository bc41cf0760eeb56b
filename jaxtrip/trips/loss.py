"""What training minimises: weighted cross-entropy of the next city at the scored steps."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PyTree

from jaxtrip.core.softmax import Blocking, log_normaliser
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.trips.batching import Batch
from jaxtrip.trips.config import Config
from jaxtrip.trips.model import (
    COUNTRY_HEAD,
    Counts,
    Queries,
    Steps,
    TripModel,
    gather_inputs,
)
from jaxtrip.trips.packing import EMPTY

_RARITY = 0.25
"""A value seen n times is shown as unknown with chance _RARITY / (_RARITY + n)."""


class Examples(NamedTuple):
    steps: Steps
    slots: Int[Array, " target"]
    targets: Int[Array, " target"]
    weights: Float[Array, " target"]
    countries: Int[Array, " target"] | None = None


class Rivals(NamedTuple):
    """The cities that a target competes with."""

    mass: Float[Array, " rival"]
    """How many cities each stands for: in a sample, one over its chance of being drawn."""
    items: Int[Array, " rival"] | None = None
    """None is the whole catalogue."""


def sample_size(model: TripModel) -> int:
    """The rivals drawn for each step, or 0 for the exact softmax."""
    config = model.config
    return min(config.negatives, model.sizes[0]) if config.softmax == "sampled" else 0


def position_weights(lengths: np.ndarray, longest: int, config: Config) -> np.ndarray:
    """The weight of a target by its place in the trip, summing to 1 over all scored targets."""
    ending = np.bincount(lengths - 1, minlength=longest)
    reaching = np.cumsum(ending[::-1])[::-1]
    if config.mode == "many_to_one":
        return np.full(longest, 1 / len(lengths), np.float32)
    top = {"none": reaching, "share": ending, "inverse": 1}[config.weighting]
    weights = top / np.maximum(reaching, 1)
    return (weights / (weights @ reaching)).astype(np.float32)


def make_examples(
    model: TripModel,
    counts: Counts,
    weights: Float[Array, " position"],
    stays: Int[Array, "stay field"],
    batch: Batch,
    key: Array | None,
) -> Examples:
    """Looks a batch up. With a key it hides some inputs, which is what trains `UNKNOWN`."""
    following = stays[batch.following]
    codes, seen = gather_inputs(model.features, counts, stays[batch.current], following)
    if key is not None:
        codes = jnp.where(_hidden(model, seen, key), UNKNOWN, codes)
    slots = jnp.maximum(batch.scored, 0)
    weights = jnp.where(batch.scored == EMPTY, 0, weights[jnp.ravel(batch.position)[slots]])
    if model.config.batching == "sorted":
        weights /= jnp.maximum(weights.sum(), 1e-30)  # The paper's loss is a mean over the batch.
    return Examples(
        steps=Steps(codes, jnp.asarray(batch.position)),
        slots=slots,
        targets=following[..., 0].ravel()[slots],
        weights=weights,
        countries=model.features.regions(following).ravel()[slots],
    )


def loss(
    params: PyTree,
    model: TripModel,
    examples: Examples,
    rivals: Rivals,
    blocking: Blocking,
    key: Array | None,
) -> Float[Array, ""]:
    """Σ weight · (log Σ_city exp(logit) - the target's logit). Without a key, no dropout."""
    queries = model.queries_at(params, examples.steps, examples.slots, key)
    table, config = model.decoder_table(params), model.config
    losses = _cross_entropy(queries, table, examples, rivals, blocking)
    if COUNTRY_HEAD in params:
        logits = queries.vectors @ params[COUNTRY_HEAD]
        of_country = optax.softmax_cross_entropy_with_integer_labels(logits, examples.countries)
        losses += config.country_head * of_country * (examples.countries != UNKNOWN)
    return examples.weights @ losses


def _cross_entropy(
    queries: Queries, table: Array, examples: Examples, rivals: Rivals, blocking: Blocking
) -> Float[Array, " target"]:
    (vectors, visited, shifts), targets = queries, examples.targets[:, None]
    own = (vectors * table[examples.targets]).sum(axis=-1)
    if rivals.items is None and not visited.size:
        return log_normaliser(vectors, table, rivals.mass, None, blocking) - own

    # The target and the visited items count once and in full, so the rivals' sum skips them.
    items = jnp.arange(len(table)) if rivals.items is None else rivals.items
    places = jnp.where(rivals.mass > 0, jnp.arange(len(items)), EMPTY)
    skipped = jnp.full(len(table), EMPTY).at[items].max(places)[jnp.hstack([targets, visited])]
    others = log_normaliser(vectors, table[items], rivals.mass, skipped, blocking)
    if visited.size:
        # Each slot of a row has one item, which is far cheaper to look up than each query's.
        of_rows = table[examples.steps.codes[..., 0]]
        placed = (
            jnp.zeros((of_rows[..., 0].size, vectors.shape[1]))
            .at[examples.slots]
            .add(vectors * (examples.weights != 0)[:, None])
        )
        logits = jnp.einsum("trw,srw->trs", placed.reshape(of_rows.shape), of_rows)
        logits = logits.reshape(-1, len(of_rows))[examples.slots] + shifts
        own += (shifts * (visited == targets)).sum(axis=1)
        logits = jnp.where((visited == UNKNOWN) | (visited == targets), -jnp.inf, logits)
        others = jax.nn.logsumexp(jnp.hstack([others[:, None], logits]), axis=1)
    return jax.nn.softplus(others - own)


def _hidden(model: TripModel, seen: Array, key: Array) -> Array:
    config, features = model.config, model.features
    chances = jax.random.uniform(key, (*seen.shape[:-1], seen.shape[-1] + 1))
    forgotten = chances[..., 1:] < jnp.maximum(config.unknown_rate, _RARITY / (_RARITY + seen))
    of_next_stay = np.arange(len(features.inputs)) >= len(features.current)
    return forgotten | (of_next_stay[None, None] & (chances[..., :1] < config.blind_rate))
