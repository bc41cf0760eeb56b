"""Every setting of a training run. The defaults are the paper's best model."""

import dataclasses
import functools
import math
from typing import Any, Literal, NamedTuple

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.progress import log
from jaxtrip.core.ranked_lists import MAX_K
from jaxtrip.core.settings import (
    Settings,
    document_settings,
    given_settings,
    refuse_idle_settings,
    setting,
    with_chosen,
)

FOLDS = 10
DEFAULT_K = 4
"""The default length of a list."""
DEFAULT_STEPS, MAX_STEPS, DEFAULT_BEAM = 3, 20, 32
"""Of a plan: its stops, and how many beginnings its search keeps."""
MAX_CONTEXT = 256
"""The most earlier stays that a prediction looks at."""
_TARGETS_PER_STEP = 5000
"""About the most that a batch size which follows from the data gives, however long the trips."""
_PAPER_TRIPS = 200_000
"""From about the challenge's size on, the paper's batch size, rate and schedule hold."""
DEMO_SETTINGS: dict[str, Any] = {
    "epochs": 10,
    "batch_size": 64,
    "learning_rate": 0.01,
    "schedule": "annealed",
}

Preset = Literal["paper", "best"]
PRESETS: dict[Preset, dict[str, Any]] = {
    "paper": {},
    "best": {
        "attention": True,
        "cosine_scale": 12.0,
        "revisits": True,
        "direct_paths": True,
        "count_prior": True,
        "ends_trip": True,
        "layers": 1,
        "input_dropout": 0.2,
        "output_dropout": 0.2,
        "epochs": None,
        "schedule": "one_cycle",
        "softmax": "sampled",
        "negatives": 8192,
        "refit_lone_fold": True,
    },
}

_model = functools.partial(setting, group="the paper's model")
_extension = functools.partial(setting, group="additions to the model")
_feature = functools.partial(setting, group="further features of bookings")
_loss = functools.partial(setting, group="loss")
_regulariser = functools.partial(setting, group="regularisation")
_optimiser = functools.partial(setting, group="optimisation")
_validation = functools.partial(setting, group="validation")


class TrainingSizes(NamedTuple):
    """Settings that may follow from the size of the data, once they are known."""

    epochs: int
    batch_size: int
    learning_rate: float


@document_settings
@dataclasses.dataclass(frozen=True, kw_only=True)
class Config(Settings):
    """The settings of a model of trips. Each is also a flag of the same name.

    The defaults are the paper's, except for `batching`, `embedding_std`, `unknown_rate`,
    `blind_rate` and `missing_rate`: BUILD_NOTES.md lists the departures. A setting that is None
    follows from the data.

    Example:
        >>> jaxtrip.Config(cell="lstm", epochs=10).width
        128
    """

    cell: Literal["gru", "lstm", "transformer"] = _model(
        "gru", "The recurrent cell, or a transformer in its place."
    )
    width: int = _model(128, "Width of the city vectors and the state.", at_least=1, at_most=4096)
    layers: int = _model(2, "Recurrent layers.", at_least=1, at_most=16)
    tied: bool = _model(True, "Compute the logits with the city table itself.")
    merge: Literal["concat", "multiply"] = _model(
        "concat", "How the features' vectors are combined."
    )
    embedding_std: float = _model(0.05, "Standard deviation of initial embeddings.", above=0)

    attention: bool = _extension(False, "Attend over the vectors of the trip's cities so far.")
    cosine_scale: float = _extension(
        0.0, "Logits are cosines times this; 0 is the plain product.", at_least=0, at_most=40
    )
    revisits: bool = _extension(False, "Learn a shift for the logits of cities already visited.")
    direct_paths: bool = _extension(False, "Add the first and the last city to the state directly.")
    count_prior: bool = _extension(
        False, "Fit the reranker, which reweighs the answers by counts, histories and places."
    )
    country_head: float = _extension(
        0.0, "In bookings, the weight of a second loss, on the next country.", at_least=0
    )

    ends_trip: bool = _feature(False, "Whether the next stay is the trip's last.")
    calendar: bool = _feature(False, "The next check-out's weekday, and the days into the trip.")

    mode: Literal["many_to_many", "many_to_one"] = _loss(
        "many_to_many", "Learn from every step of a trip, or only from its last."
    )
    weighting: Literal["none", "share", "inverse"] = _loss(
        "none",
        "Of the trips that reach step t: weigh it by the share that end there, or by one over "
        "their number.",
    )
    softmax: Literal["exact", "sampled"] = _loss("exact", "Train against every city, or a sample.")
    negatives: int = _loss(2048, "Cities in each step's sample.", at_least=2, at_most=65_536)
    precision: Literal["auto", "float32", "bfloat16"] = _loss(
        "auto", "Of the products in training. In a long run, auto times both on the device."
    )

    input_dropout: float = _regulariser(0.3, "Dropout on the merged features.", at_least=0, below=1)
    layer_dropout: float = _regulariser(0.1, "Dropout between layers.", at_least=0, below=1)
    output_dropout: float = _regulariser(0.3, "Dropout before the logits.", at_least=0, below=1)
    unknown_rate: float = _regulariser(
        0.01, "Least chance that a value is shown as unknown; rare ones get more.", above=0, below=1
    )
    blind_rate: float = _regulariser(
        0.1, "Share of steps that are told nothing of the next stay.", at_least=0, at_most=1
    )
    missing_rate: float = _regulariser(
        0.1,
        "Share of trips that show only their items, and chance that any other trip lacks a column.",
        at_least=0,
        at_most=1,
    )
    weight_decay: float = _regulariser(0.01, "AdamW's weight decay.", at_least=0)

    epochs: int | None = _optimiser(
        50,
        "Passes over the training trips. With more, a trained workdir goes on.",
        at_least=1,
        at_most=100_000,
    )
    batch_size: int | None = _optimiser(
        None, "Trips per step, on average: 256, or fewer on less data.", at_least=1, at_most=65_536
    )
    batching: Literal["mixed", "sorted"] = _optimiser(
        "mixed", "Batches have the same mix of lengths, or are sorted by length as in the paper."
    )
    learning_rate: float | None = _optimiser(
        None, "AdamW's step size: 0.001, or more on less data.", above=0
    )
    schedule: Literal["constant", "annealed", "one_cycle"] | None = _optimiser(
        None,
        "annealed warms up and then falls to 0, and one_cycle also keeps the last epoch instead of "
        "the best. It is annealed on less data than the challenge's, unless the rate is given.",
    )
    seed: int = _optimiser(0, "Fixes folds, weights, batches and dropout.", at_least=0, below=2**32)

    split: Literal["folds", "time"] | None = _validation(
        None,
        "Validate on ten random folds, or on the latest tenth of the trips, as fold 0. It is by "
        "time where there are users and times, unless other folds are asked for.",
    )
    k: int = _validation(
        DEFAULT_K, "The length of the lists that are validated.", at_least=1, at_most=MAX_K
    )
    patience: int | None = _validation(
        None,
        "A fold ends after so many epochs without a better validation score, and keeps its best "
        "epoch. With 0 it runs them all.",
        at_least=0,
    )
    refit_lone_fold: bool = _validation(False, "After a single fold, refit unless told --norefit.")
    refit_epochs: int = _validation(
        0,
        "A quicker refit, which goes on from the fold's weights for so many epochs. With 0 it "
        "starts afresh.",
        at_least=0,
        at_most=100_000,
    )

    @classmethod
    def preset(cls, name: Preset, **settings: Any) -> "Config":
        """Starts from a named set of settings.

        Args:
            name: "paper", which is the defaults, or "best", which is more accurate.
            **settings: Any fields to change.

        Returns:
            The config.

        Example:
            >>> jaxtrip.Config.preset("best", seed=1).layers
            1
        """
        if name not in PRESETS:
            raise JaxtripError(f"preset must be one of {', '.join(PRESETS)}, not {name!r}")
        # Naming a preset gives every setting in which presets differ, so none is inherited.
        defaults = {key: getattr(cls, key) for key in PRESETS["best"]}
        return cls(**defaults | PRESETS[name] | settings)


def nearest_preset(config: Config) -> Preset:
    """The preset that a stored config was most likely made from."""
    best = {name: value for name, value in PRESETS["best"].items() if value is not None}
    as_in_best = sum(getattr(config, name) == value for name, value in best.items())
    return "best" if 2 * as_in_best > len(best) else "paper"


def refuse_idle(
    given: Config,
    config: Config,
    *,
    is_bookings: bool,
    has_next: bool,
    has_regions: bool,
    has_features: bool,
) -> None:
    """Refuses what was `given` and would do nothing in `config`, unless a preset gave it.

    `has_next` is whether the data has any feature of the next stay.
    """
    only_for_bookings = not is_bookings and "it is for bookings, and this is a session log"
    reasons: dict[str, str | bool] = {
        **dict.fromkeys(("calendar", "ends_trip"), only_for_bookings),
        "country_head": not has_regions and "the data has no regions",
        **dict.fromkeys(
            ("merge", "missing_rate"), not has_features and "items are all the data has"
        ),
        "negatives": config.softmax == "exact" and "softmax is exact",
        "layer_dropout": config.layers == 1 and "there is only one layer",
        "blind_rate": not has_next and "no column is known_next",
    }
    named, best = given_settings(given), PRESETS["best"]
    as_in_best = [name for name in best.keys() & named.keys() if named[name] == best[name]]
    if 2 * len(as_in_best) > len(best):
        reasons |= dict.fromkeys(as_in_best, False)
    refuse_idle_settings(given, reasons)
    if config.mode == "many_to_one" and config.weighting != "none":  # The paper has such runs.
        log.info("weighting is ignored: many_to_one learns from one step of each trip")


def sized_for(config: Config, trips: int, targets: int) -> Config:
    """Fills in what was left to the data: small logs get more epochs and smaller batches."""
    is_small, schedule = trips < _PAPER_TRIPS, "constant"
    if config.cosine_scale:  # Cosine logits learn in few, large steps.
        # At least 8 steps an epoch; and batches above 256 only once there are 32 steps.
        batch_size = min(trips // 8, max(trips // 32, 256), 1024)
    else:
        batch_size = min(trips // 8, max(trips // 400, 32), 256)
    batch_size = min(max(batch_size, 8), math.ceil(_TARGETS_PER_STEP * trips / targets))
    batch_size = config.batch_size or batch_size
    learning_rate = 0.003 if is_small else 0.001
    if config.cosine_scale:
        learning_rate = round(max(batch_size, 256) ** 0.5 / 1600, 4)
    if is_small and config.learning_rate is None:
        schedule = "annealed"
    chosen: dict[str, Any] = {
        "epochs": min(max(round(350 / targets ** (1 / 3)), 3), 30),
        "batch_size": batch_size,
        "learning_rate": learning_rate,
        "schedule": schedule,
    }
    return with_chosen(config, chosen)


def training_sizes(config: Config) -> TrainingSizes:
    """Those of a config that is `sized_for` its data. Any that is still open is the paper's."""
    return TrainingSizes(
        config.epochs or 50, config.batch_size or 256, config.learning_rate or 0.001
    )


def keeps_last_epoch(config: Config) -> bool:
    """An annealed run ends at its best, and a reranker is fitted once, on the last weights."""
    return (config.schedule == "one_cycle" or config.count_prior) and not config.patience
