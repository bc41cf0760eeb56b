"""What training minimises: the weighted cross-entropy of the next city at the scored steps.

It equals the cross-entropy of the logits that the model returns, but never holds them all. The
normaliser is summed over the whole catalogue or over a sample of it.
tests/trips/test_loss.py checks both against the plain formula.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int

from jaxtrip.core.numerics.lookup import look_up
from jaxtrip.core.numerics.plan import Plan
from jaxtrip.core.numerics.softmax import log_normaliser
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.trips.inputs.packing import EMPTY
from jaxtrip.trips.model.examples import Examples
from jaxtrip.trips.model.extensions import COUNTRY_HEAD
from jaxtrip.trips.model.network import DecoderInputs, ManyToManyRNN
from jaxtrip.trips.model.weights import Params, decoder_inputs_at, output_table


class Negatives(NamedTuple):
    """The cities that the softmax is normalised over."""

    importance_weights: Float[Array, " negative"]
    """One over each city's probability of being drawn, and 0 for a city that is left out."""
    items: Int[Array, " negative"] | None = None
    """None is the whole catalogue."""


def sample_size(model: ManyToManyRNN) -> int:
    """The number of negatives drawn for each step, or 0 for the exact softmax."""
    config = model.config
    return min(config.negatives, model.sizes[0]) if config.softmax == "sampled" else 0


def loss(
    params: Params,
    model: ManyToManyRNN,
    examples: Examples,
    negatives: Negatives,
    dropout_key: Array | None,
) -> Float[Array, ""]:
    """Σ weight · (log Σ_city exp(logit) - the target's logit). Without a key, no dropout."""
    inputs = decoder_inputs_at(
        model, params, examples.codes, examples.position, examples.slots, dropout_key
    )
    losses = _cross_entropy(inputs, output_table(model, params), examples, negatives, model.plan)
    if COUNTRY_HEAD in params:
        country_losses = _country_loss(inputs.queries, params[COUNTRY_HEAD], examples.countries)
        losses += model.config.country_head * country_losses
    return examples.weights @ losses


def _cross_entropy(
    inputs: DecoderInputs,
    table: Float[Array, "item width"],
    examples: Examples,
    negatives: Negatives,
    plan: Plan,
) -> Float[Array, " target"]:
    queries, visited, shifts = inputs
    weights, targets = negatives.importance_weights, examples.targets[:, None]
    target_logits = (queries * look_up(table, examples.targets, plan)).sum(axis=-1)
    if negatives.items is None and visited is None:
        return log_normaliser(queries, table, weights, None, target_logits, plan) - target_logits
    if visited is not None and shifts is not None:
        target_logits += (shifts * (visited == targets)).sum(axis=1)

    # The target and the visited cities must count once each, with their shifts. So the sum over the
    # negatives skips them: subtracting them afterwards would lose too much precision.
    items = jnp.arange(len(table)) if negatives.items is None else negatives.items
    indices = jnp.where(weights > 0, jnp.arange(len(items)), EMPTY)
    index_of_item = jnp.full(len(table), EMPTY).at[items].max(indices)
    skipped = index_of_item[targets if visited is None else jnp.hstack([targets, visited])]
    vectors = table if negatives.items is None else _drawn_vectors(table, items, weights > 0)
    log_others = log_normaliser(queries, vectors, weights, skipped, target_logits, plan)
    if visited is not None and shifts is not None:
        logits = _row_logits(queries, table, examples, plan) + shifts
        logits = jnp.where((visited == UNKNOWN) | (visited == targets), -jnp.inf, logits)
        log_others = jax.nn.logsumexp(jnp.hstack([log_others[:, None], logits]), axis=1)
    return jax.nn.softplus(log_others - target_logits)


def _drawn_vectors(
    table: Float[Array, "item width"],
    items: Int[Array, " negative"],
    is_drawn: Bool[Array, " negative"],
) -> Float[Array, "negative width"]:
    """The drawn cities are distinct, so their gradients need no adding up. Empty places get 0."""
    rows = jnp.where(is_drawn, items, len(table) + jnp.arange(len(items)))
    return table.at[rows].get(mode="fill", fill_value=0, unique_indices=True)


def _row_logits(
    queries: Float[Array, "target width"],
    table: Float[Array, "item width"],
    examples: Examples,
    plan: Plan,
) -> Float[Array, "target slot"]:
    """Each query's logit for the city in each slot of its row.

    The queries are put back into their rows, because looking up one city per slot is far cheaper
    than looking up every visited city of every query.
    """
    cities = look_up(table, examples.codes[..., 0], plan)
    steps, rows, width = cities.shape
    in_rows = jnp.zeros((steps * rows, width)).at[examples.slots].set(queries, unique_indices=True)
    logits = jnp.einsum("trw,srw->trs", in_rows.reshape(cities.shape), cities)
    return logits.reshape(-1, steps).at[examples.slots].get(unique_indices=True)


def _country_loss(
    queries: Float[Array, "target width"],
    head: Float[Array, "width country"],
    countries: Int[Array, " target"],
) -> Float[Array, " target"]:
    losses = optax.softmax_cross_entropy_with_integer_labels(queries @ head, countries)
    return losses * (countries != UNKNOWN)
