"""Going on from an earlier run: its vocabularies, weights and memory of what it trained on."""

import dataclasses
import hashlib

import jax
import numpy as np

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.progress import log
from jaxtrip.core.settings import differences
from jaxtrip.data.schema import Schema
from jaxtrip.data.tables import Source
from jaxtrip.trips.config import Config
from jaxtrip.trips.dataset import Dataset, Legacy, deal, load_dataset
from jaxtrip.trips.ensemble import Ensemble
from jaxtrip.trips.features import ITEM
from jaxtrip.trips.folds import NEVER_HELD_OUT
from jaxtrip.trips.workdir import Workdir, hash_targets

_ARCHITECTURE = (
    *("cell", "tied", "merge", "attention", "cosine_scale", "revisits", "direct_paths"),
    *("ends_trip", "calendar", "earlier_trips", "country_head", "width", "layers"),
)


def going_on(earlier: Workdir) -> Config:
    """An earlier run's settings, for a model that has most of its learning behind it."""
    config = earlier.config
    if earlier.data["init_from"]:  # Cut down each time, nightly runs would soon learn nothing.
        return config
    return dataclasses.replace(
        config, epochs=-(-config.epochs // 4), learning_rate=config.learning_rate / 3
    )


def load_with_legacy(data: Source, config: Config, schema: Schema, earlier: Workdir) -> Dataset:
    """With the earlier run's values in their old rows, and validated on new trips only."""
    changed = differences(earlier.config, config)
    for name in sorted(changed.keys() & _ARCHITECTURE):
        raise JaxtripError(f"to go on from {earlier.path}, {name} must be {changed[name][0]}")
    if schema != earlier.schema:
        raise JaxtripError(f"{earlier.path} was trained on other columns")
    ensemble = Ensemble.of(earlier)
    dataset = load_dataset(data, config, schema, ensemble.vocabularies)
    theirs, ours, routes = earlier.targets(), hash_targets(dataset), ensemble.routes
    last_moves = np.cumsum(dataset.stays.lengths - 1) - 1
    is_known = (ours["id"].isin(theirs["id"]) | ours["content"].isin(theirs["content"])).to_numpy()
    is_new = ~is_known[last_moves]
    new_items = dataset.sizes[0] - len(ensemble.vocabularies[ITEM])
    log.info(f"{is_new.sum():,} trips and {new_items:,} items are new to %s", earlier.path)

    # Its trips that this data lacks are still counted, and still left out by `evaluate`.
    is_target, trip_of_row = routes["position"] > 0, (routes["position"] == 0).cumsum()
    is_here = (
        theirs["content"].isin(ours["content"]).groupby(trip_of_row[is_target].to_numpy()).last()
    )
    is_gone = ~is_here[trip_of_row].to_numpy()
    weights = [member.weights for member in ensemble.members()]
    digest = hashlib.sha256(
        b"".join(own.tobytes() for own in jax.tree.leaves(weights))
    ).hexdigest()[:16]
    legacy = Legacy(
        weights,
        routes[is_gone].assign(fold=np.int8(NEVER_HELD_OUT)),
        theirs[is_gone[is_target]].assign(fold=np.int8(NEVER_HELD_OUT)),
        digest,
    )
    usable = is_new if config.split == "time" else is_new & (dataset.folds != NEVER_HELD_OUT)
    return dataclasses.replace(
        dataset, folds=deal(dataset.stays, usable, config, "new "), legacy=legacy
    )
