"""`init_from`: starting from an earlier run's vocabularies and weights."""

import dataclasses
import hashlib
import math

import jax
import numpy as np
import pandas as pd

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.progress import log
from jaxtrip.data.io.tables import Source
from jaxtrip.data.schema import Schema
from jaxtrip.trips.config import Config, training_sizes
from jaxtrip.trips.inference.ensemble import Ensemble
from jaxtrip.trips.inputs.dataset import Dataset, load_dataset
from jaxtrip.trips.inputs.features import ITEM
from jaxtrip.trips.inputs.folds import NEVER_HELD_OUT, assign_folds
from jaxtrip.trips.model.weights import Params, Weights
from jaxtrip.trips.workdir import InheritedData, Workdir

_ARCHITECTURE = (
    "attention",
    "calendar",
    "cell",
    "cosine_scale",
    "country_head",
    "direct_paths",
    "earlier_trips",
    "ends_trip",
    "layers",
    "merge",
    "revisits",
    "tied",
    "width",
)
"""The settings that the earlier weights depend on."""


@dataclasses.dataclass(frozen=True, eq=False)
class WarmStart:
    """What an earlier run leaves to one that starts from it."""

    weights: list[Weights]
    """Of each of its models. The new run's folds take them in turn."""
    inherited: InheritedData

    def merged_params(self, fold: int, fresh: Params) -> Params:
        """The earlier params, with `fresh` ones for new rows and columns."""

        def overlay(new: np.ndarray, old: np.ndarray) -> np.ndarray:
            new = np.array(new)
            new[tuple(slice(size) for size in old.shape)] = old
            return new

        return jax.tree.map(overlay, fresh, self._weights_for(fold).params)

    def merged_counts(self, fold: int, counts: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The larger of the earlier and the new counts, so that known cities stay on offer."""
        earlier, merged = self._weights_for(fold).counts, {}
        for name, new in counts.items():
            merged[name] = np.maximum(
                new, np.pad(earlier[name], (0, len(new) - len(earlier[name])))
            )
        return merged

    def _weights_for(self, fold: int) -> Weights:
        return self.weights[fold % len(self.weights)]


def warm_start_config(earlier: Workdir) -> Config:
    """The earlier run's settings, with a quarter of its epochs and a third of its learning rate."""
    if earlier.data.init_from:  # If they were cut each time, nightly runs would soon learn nothing.
        return earlier.config
    epochs, _, learning_rate = training_sizes(earlier.config)
    return dataclasses.replace(
        earlier.config, epochs=math.ceil(epochs / 4), learning_rate=learning_rate / 3
    )


def load_warm_start(
    data: Source, config: Config, schema: Schema, earlier: Workdir
) -> tuple[Dataset, WarmStart]:
    """Reads the data so that known values keep their codes, and only new trips are held out."""
    for name in _ARCHITECTURE:
        if (required := getattr(earlier.config, name)) != getattr(config, name):
            raise JaxtripError(f"to go on from {earlier.path}, {name} must be {required}")
    if schema != earlier.schema:
        raise JaxtripError(f"{earlier.path} was trained on other columns")
    ensemble = Ensemble.of(earlier)
    conventions = earlier.reading_conventions(ensemble.vocabularies)
    dataset = load_dataset(data, config, schema, conventions, ensemble.vocabularies)
    old_targets, new_targets = earlier.target_table(), dataset.target_table()

    is_seen = new_targets["id"].isin(old_targets["id"])
    is_seen |= new_targets["content"].isin(old_targets["content"])
    last_targets = np.cumsum(dataset.stays.lengths - 1) - 1
    is_new_trip = ~is_seen.to_numpy()[last_targets]
    new_items = dataset.sizes[0] - len(ensemble.vocabularies[ITEM])
    log.info(f"{is_new_trip.sum():,} trips and {new_items:,} items are new to %s", earlier.path)
    eligible = is_new_trip
    if config.split == "folds":
        eligible = is_new_trip & (dataset.folds != NEVER_HELD_OUT)
    folds = assign_folds(dataset.stays, eligible, config, kind="new ")

    weights = [model.weights for model in ensemble.models()]
    absent = _absent_trips(ensemble.stay_table, old_targets, new_targets)
    warm_start = WarmStart(weights, InheritedData(_hash_weights(weights), *absent))
    return dataclasses.replace(dataset, folds=folds), warm_start


def _absent_trips(
    old_stays: pd.DataFrame, old_targets: pd.DataFrame, new_targets: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The stays and targets of the earlier trips that the new data lacks.

    They are still counted by the baselines and the reranker, and still left out by `evaluate`.
    """
    is_target, trip_of_stay = old_stays["position"] > 0, (old_stays["position"] == 0).cumsum()
    target_is_present = old_targets["content"].isin(new_targets["content"])
    trip_is_present = target_is_present.groupby(trip_of_stay[is_target].to_numpy()).last()
    is_absent = ~trip_is_present[trip_of_stay].to_numpy()
    fold = np.int8(NEVER_HELD_OUT)
    return old_stays[is_absent].assign(fold=fold), old_targets[is_absent[is_target]].assign(
        fold=fold
    )


def _hash_weights(weights: list[Weights]) -> str:
    arrays = jax.tree.leaves([of_model.to_stored() for of_model in weights])
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]
