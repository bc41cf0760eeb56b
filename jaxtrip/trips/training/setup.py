"""What a call of `train` is to train: its dataset and its settings, with every choice made."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.progress import log
from jaxtrip.core.settings import given_settings, with_chosen
from jaxtrip.data.io.tables import Source
from jaxtrip.data.places import read_places
from jaxtrip.data.schema import BOOKINGS, Columns, checked_columns
from jaxtrip.data.stays import Stays
from jaxtrip.trips.config import (
    Config,
    Preset,
    nearest_preset,
    refuse_idle,
    sized_for,
)
from jaxtrip.trips.inputs.dataset import Dataset, make_dataset, read_training
from jaxtrip.trips.training.warm_start import WarmStart, load_warm_start, warm_start_config
from jaxtrip.trips.workdir import Workdir

ConfigChoice = Config | Preset | Mapping[str, Any] | None


class Setup(NamedTuple):
    """The config has nothing left to the data."""

    dataset: Dataset
    config: Config
    warm_start: WarmStart | None


def set_up(
    data: Source,
    choice: ConfigChoice,
    columns: Columns | None,
    place_source: Source | None,
    folds: Sequence[int],
    earlier: Workdir | None,
    stored: Workdir | None,
) -> Setup:
    """`earlier` is a run to start from, and `stored` one to resume. Both keep what they chose."""
    given, columns, model = _given(choice), checked_columns(columns), earlier or stored
    with log.holding_back():  # The preset follows from the table, but is said first.
        conventions = model.conventions if model else None
        if earlier:
            conventions = earlier.reading_conventions(earlier.vocabularies())
        is_open = columns == Columns()
        stays = read_training(data, model.schema if model and is_open else columns, conventions)
        config = _config(choice, given, stays, place_source is not None, earlier, stored)
    places = read_places(place_source, stays) if place_source is not None else None
    if model and places is None:  # The workdir keeps them.
        places = model.places()
    if stored:
        config = with_chosen(config, dataclasses.asdict(stored.config))
    has_history = stays.schema.user is not None and stays.instants is not None
    config = with_chosen(config, {"split": "time" if has_history and folds == [0] else "folds"})
    if config.split == "time" and folds != [0]:
        raise JaxtripError("a split by time has only fold 0. For others, give --split=folds")
    if stays.instants is None and set(stays.schema.known_next) - set(stays.schema.features):
        raise JaxtripError(f"known_next would do nothing: {stays.schema.order} holds no times")
    _say_what_is_used(stays, config, places is not None)

    if earlier:
        dataset, warm_start = load_warm_start(stays, data, config, places, earlier)
    else:
        is_same = stored and (stored.schema, stored.data.places) == (
            stays.schema,
            places and places.fingerprint,
        )
        features = stored.features if stored and is_same else None
        dataset, warm_start = make_dataset(stays, data, config, places, features), None
    if not stored:
        has_next, has_regions = bool(dataset.features.following), bool(dataset.features.region)
        has_features = len(dataset.features.fields) > 1
        kinds = {"has_next": has_next, "has_regions": has_regions, "has_features": has_features}
        refuse_idle(given, config, is_bookings=stays.schema.is_bookings, **kinds)
    return Setup(dataset, sized_for(config, len(dataset.folds), len(dataset.moves)), warm_start)


def _given(choice: ConfigChoice) -> Config:
    if isinstance(choice, str):
        return Config.preset(choice)
    if isinstance(choice, Config):
        return choice
    names = [field.name for field in dataclasses.fields(Config)]
    if choice is None or (isinstance(choice, Mapping) and choice.keys() <= set(names)):
        return Config(**choice or {})
    raise JaxtripError(
        'config must be "paper", "best", a jaxtrip.Config(...) or a dict of its settings, '
        f"not {choice!r:.60}"
    )


def _config(
    choice: ConfigChoice,
    given: Config,
    stays: Stays,
    has_places: bool,
    earlier: Workdir | None,
    stored: Workdir | None,
) -> Config:
    named, config = given_settings(given), given
    if earlier:
        return dataclasses.replace(warm_start_config(earlier), **named)
    is_challenge = set(stays.schema.columns) == set(BOOKINGS.columns) and not has_places
    if not isinstance(choice, Config | str):
        preset = nearest_preset(stored.config) if stored else "paper" if is_challenge else "best"
        why = (
            "as before"
            if stored
            else "for the challenge's columns"
            if is_challenge
            else "by default"
        )
        other = "best" if preset == "paper" else "paper"
        log.first(f"preset {preset}, {why}; --preset={other} trains the other model")
        config = Config.preset(preset, **named)
    elif (stays.schema.user or has_places) and "count_prior" not in named:
        config = dataclasses.replace(config, count_prior=True)
    if stored and "epochs" not in named:  # Only epochs that are asked for make a run longer.
        config = dataclasses.replace(config, epochs=stored.config.epochs)
    if stored and "missing_rate" not in named and not stored.config.missing_rate:  # Format 1.
        config = dataclasses.replace(config, missing_rate=0)
    return config


def _say_what_is_used(stays: Stays, config: Config, has_places: bool) -> None:
    user, guessed = stays.schema.user, stays.reading.roles.get("user")
    if (user or has_places) and not config.count_prior:
        log.info("without the reranker of best, no history or distance is used")
    elif user and stays.instants is None and not stays.schema.gap:
        log.info("no history is used, since without times it is unknown which trip came first")
    elif not user and guessed and stays.instants is not None and not stays.schema.is_challenge:
        log.info("--user_column=%s would let a prediction draw on its user's history", guessed)
    if config.split == "time":
        log.info("validating on the tenth of the trips that ended last")
