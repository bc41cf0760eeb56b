"""`init_from`: starting from an earlier run's vocabularies and weights."""

import dataclasses
import math

import jax
import numpy as np

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.progress import log
from jaxtrip.data.io.tables import Source
from jaxtrip.data.places import Places
from jaxtrip.data.recognition import format_1
from jaxtrip.data.recognition.chance import NEW
from jaxtrip.data.recognition.rows import recognise
from jaxtrip.data.recognition.trace import Trace
from jaxtrip.data.stays import Stays
from jaxtrip.trips.config import Config, training_sizes
from jaxtrip.trips.inference.ensemble import Ensemble
from jaxtrip.trips.inputs.dataset import Dataset, make_dataset
from jaxtrip.trips.inputs.features import ITEM
from jaxtrip.trips.inputs.folds import NEVER_HELD_OUT, assign_folds
from jaxtrip.trips.model.weights import Params, Weights, hash_weights
from jaxtrip.trips.workdir import InheritedData, TrainingRows, Workdir

_ARCHITECTURE = (
    "attention",
    "calendar",
    "cell",
    "cosine_scale",
    "country_head",
    "direct_paths",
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
    stays: Stays, data: Source, config: Config, places: Places | None, earlier: Workdir
) -> tuple[Dataset, WarmStart]:
    """Known values keep their codes, and only new trips are held out."""
    for name in _ARCHITECTURE:
        if (required := getattr(earlier.config, name)) != getattr(config, name):
            raise JaxtripError(f"to go on from {earlier.path}, {name} must be {required}")
    if stays.schema != earlier.schema:
        raise JaxtripError(f"{earlier.path} was trained on other columns")
    ensemble = Ensemble.of(earlier)
    if (places and places.categories) != (ensemble.places and ensemble.places.categories):
        raise JaxtripError(f"{earlier.path} was trained with other columns of places, or none")
    dataset = make_dataset(stays, data, config, places, earlier.features, ensemble.vocabularies)
    seen, trace = earlier.training_rows(), Trace.of_stays(dataset.stays)
    is_new_trip = _is_new_trip(dataset.stays, trace, seen)
    new_items = dataset.sizes[0] - len(ensemble.vocabularies[ITEM])
    log.info(f"{is_new_trip.sum():,} trips and {new_items:,} items are new to %s", earlier.path)
    eligible = is_new_trip
    if config.split != "time":
        eligible = is_new_trip & (dataset.folds != NEVER_HELD_OUT)
    folds = assign_folds(dataset.stays, eligible, config, kind="new ")

    weights = [model.weights for model in ensemble.models()]
    is_absent = _is_absent(ensemble.stay_table["position"].to_numpy(), seen, dataset, trace)
    absent = ensemble.stay_table[is_absent].assign(fold=NEVER_HELD_OUT)
    hashes = seen.format_1_hashes
    hashes = None if hashes is None else hashes.assign(fold=np.int8(NEVER_HELD_OUT))
    rows = TrainingRows(seen.trace[is_absent], absent["fold"].to_numpy(), hashes)
    warm_start = WarmStart(weights, InheritedData(hash_weights(weights), absent, rows))
    return dataclasses.replace(dataset, folds=folds), warm_start


def _is_new_trip(stays: Stays, trace: Trace, seen: TrainingRows) -> np.ndarray:
    """Whether the earlier run has not seen each trip's last stay, by which it would be scored."""
    lasts = stays.starts + stays.lengths - 1
    is_new = recognise(trace, seen.trace)[lasts] == NEW
    if (hashes := seen.format_1_hashes) is not None:
        log.info(format_1.NOTICE)
        is_new &= ~format_1.is_known_move(stays, lasts - 1, stays.items.iloc[lasts], hashes)
    return is_new


def _is_absent(
    positions: np.ndarray, seen: TrainingRows, dataset: Dataset, trace: Trace
) -> np.ndarray:
    """Whether each earlier stay is of a trip whose last stay the new data lacks.

    Such trips are still counted by the baselines and the reranker, and left out by `evaluate`.
    """
    is_present, hashes = recognise(seen.trace, trace) != NEW, seen.format_1_hashes
    if hashes is not None and not seen.trace.item.any():  # Then there is a hash for each target.
        stays, moves = dataset.stays, dataset.moves
        new_hashes = format_1.target_hashes(stays, moves, stays.items.iloc[moves + 1])
        is_present[positions > 0] = hashes["content"].isin(new_hashes["content"])
    lengths = np.diff(np.flatnonzero(positions == 0), append=len(positions))
    return np.repeat(~is_present[np.cumsum(lengths) - 1], lengths)
