"""From a batch of row numbers to the model's inputs, its targets and their weights."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxtrip.core.numerics.products import padded
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.trips.config import Config
from jaxtrip.trips.inputs.batching import Batch
from jaxtrip.trips.inputs.features import ENDS_TRIP, ITEM
from jaxtrip.trips.model.dropout import hashed_uniform
from jaxtrip.trips.model.network import ManyToManyRNN
from jaxtrip.trips.model.weights import FieldCounts, gather_features

_RARITY = 0.25
"""A value seen n times is shown as unknown with probability _RARITY / (_RARITY + n)."""


class Examples(NamedTuple):
    """One training step's data."""

    codes: Int[Array, "step row feature"]
    position: Int[Array, "step row"]
    slots: Int[Array, " target"]
    """The steps that are scored, as distinct flat indices."""
    targets: Int[Array, " target"]
    weights: Float[Array, " target"]
    """They are 0 for padding."""
    countries: Int[Array, " target"]

    def part(self, number: Array, parts: int) -> "Examples":
        """One of equal parts of the rows, with its targets. The last ones may be padded."""
        steps, all_rows = self.position.shape
        rows = math.ceil(all_rows / parts)

        def of_part(by_slot: Array) -> Array:
            by_row = padded(by_slot.swapaxes(0, 1), rows * parts)
            return jax.lax.dynamic_slice_in_dim(by_row, number * rows, rows).swapaxes(0, 1)

        def of_slots(by_target: Array) -> Array:
            empty = jnp.zeros(steps * all_rows, by_target.dtype)
            by_slot = empty.at[self.slots].set(by_target, unique_indices=True)
            return of_part(by_slot.reshape(steps, all_rows)).ravel()

        slots = jnp.argsort(of_slots(self.weights) == 0)[: len(self.slots)]
        by_target = (of_slots(x)[slots] for x in (self.targets, self.weights, self.countries))
        return Examples(of_part(self.codes), of_part(self.position), slots, *by_target)


def position_weights(lengths: np.ndarray, longest: int, config: Config) -> np.ndarray:
    """The weight of a target by its position in the trip, summing to 1 over all scored targets."""
    if config.mode == "many_to_one":
        return np.full(longest, 1 / len(lengths), np.float32)
    trips_ending = np.bincount(lengths - 1, minlength=longest)
    trips_reaching = np.cumsum(trips_ending[::-1])[::-1]
    numerator = {"none": trips_reaching, "share": trips_ending, "inverse": 1}[config.weighting]
    weights = numerator / np.maximum(trips_reaching, 1)
    return (weights / (weights @ trips_reaching)).astype(np.float32)


def make_examples(
    model: ManyToManyRNN,
    counts: FieldCounts,
    weight_by_position: Float[Array, " position"],
    stays: Int[Array, "stay field"],
    batch: Batch,
    masking_key: Array | None,
) -> Examples:
    """Looks a batch up in the stays. With a key it masks some inputs, to train `UNKNOWN`."""
    following = stays[batch.following]
    codes, times_seen = gather_features(model.features, counts, stays[batch.current], following)
    if masking_key is not None:
        is_masked = _random_mask(model, times_seen, masking_key)
        if model.config.missing_rate:
            key = jax.random.fold_in(masking_key, 1)
            is_masked |= _missing_columns(model, jnp.asarray(batch.position), key)
        codes = jnp.where(is_masked, UNKNOWN, codes)
    position, slots = jnp.asarray(batch.position), jnp.asarray(batch.slots)
    weights = jnp.where(batch.is_scored, weight_by_position[position.ravel()[slots]], 0)
    if model.config.batching == "sorted":
        weights /= jnp.maximum(weights.sum(), 1e-30)  # The paper's loss is a mean over the batch.
    targets = following[..., 0].ravel()[slots]
    countries = model.features.regions(following).ravel()[slots]
    return Examples(codes, position, slots, targets, weights, countries)


def _random_mask(
    model: ManyToManyRNN, times_seen: Int[Array, "step row feature"], key: Array
) -> Bool[Array, "step row feature"]:
    """Masks single values, rare ones more often, and at some steps all of the next stay."""
    config, features = model.config, model.features
    draws = hashed_uniform(key, (*times_seen.shape[:-1], times_seen.shape[-1] + 1))
    masks_value = draws[..., 1:] < jnp.maximum(
        config.unknown_rate, _RARITY / (_RARITY + times_seen)
    )
    is_blind_step = draws[..., :1] < config.blind_rate
    is_of_next_stay = np.arange(len(features.inputs)) >= len(features.current)
    return masks_value | (is_of_next_stay[None, None] & is_blind_step)


def _missing_columns(
    model: ManyToManyRNN, position: Int[Array, "step row"], key: Array
) -> Bool[Array, "step row feature"]:
    """Masks what a request may lack: some columns of a whole trip, or all but its items."""
    features = model.features
    fields = [features.fields[index] for index in features.indices(features.inputs)]
    optional = [f for f in fields if f.name not in (ITEM, *features.implied) and f.kind != "place"]
    columns = sorted({column for field in optional for column in field.columns})
    needs = np.array([[f in optional and c in f.columns for f in fields] for c in columns], bool)
    needs = needs.reshape(len(columns), len(fields))

    draws = hashed_uniform(key, (*position.shape, len(columns) + 2)) < model.config.missing_rate
    first_steps = jnp.arange(len(position))[:, None] - position
    of_trip = jnp.take_along_axis(draws[..., 1:], first_steps[..., None], axis=0)
    is_missing = of_trip[..., 1:] | of_trip[..., :1]
    # Only of the stay to predict can it be unknown whether it is the last, so that goes by step.
    is_end_unknown = draws[..., :1] & np.array([f.name == ENDS_TRIP for f in fields])[None, None]
    return (is_missing.astype(float) @ needs.astype(np.float32) > 0) | is_end_unknown
