"""Every setting of a training run. The defaults are the paper's best model."""

import dataclasses
from typing import Any

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.settings import Settings, setting

FOLDS = 10
K = 4
"""The length of list that chooses epochs and is scored out of fold."""
MOST_K = 1000
LONGEST_CONTEXT = 256
"""The most earlier stays that a prediction looks at."""
DEMO_SCALE = 0.02
DEMO_SETTINGS: dict[str, Any] = {"epochs": 8, "learning_rate": 0.01}

PRESETS: dict[str, dict[str, Any]] = {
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
        "batch_size": None,
        "learning_rate": None,
        "schedule": "one_cycle",
        "softmax": "sampled",
        "negatives": 8192,
        "refit_lone_fold": True,
    },
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config(Settings):
    """Each field is also a flag of the same name.

    `epochs`, `batch_size` and `learning_rate` may be None, to follow from the size of the data.
    """

    cell: str = setting("gru", "The recurrent cell.", choices=("gru", "lstm", "transformer"))
    tied: bool = setting(True, "Decode through the city table itself.")
    mode: str = setting(
        "many_to_many",
        "Learn from every step of a trip, or from its last.",
        choices=("many_to_many", "many_to_one"),
    )
    weighting: str = setting(
        "none",
        "Step t weighs 1, the share of trips reaching t that end there, or one over their number.",
        choices=("none", "share", "inverse"),
    )
    merge: str = setting(
        "concat", "How the features' vectors are combined.", choices=("concat", "multiply")
    )
    attention: bool = setting(False, "Build the query from the trip's own item vectors too.")
    cosine_scale: float = setting(
        0.0, "Logits are cosines times this; 0 is the plain product.", least=0, most=40
    )
    revisits: bool = setting(False, "Learn a signed shift for the logits of items already visited.")
    count_prior: bool = setting(False, "Reweigh the probabilities by counts, fitted out of fold.")
    ends_trip: bool = setting(False, "In bookings, tell the model if the next stay is the last.")
    calendar: bool = setting(False, "In bookings, add check-out weekdays and time into the trip.")
    earlier_trips: bool = setting(
        False, "In bookings, add where the same user_id's trip before this one ended."
    )
    country_head: float = setting(
        0.0, "In bookings, the weight of a second loss, on the next country.", least=0
    )
    direct_paths: bool = setting(False, "Add the first and the last item to the state directly.")
    width: int = setting(128, "Width of the city vectors and the state.", least=1, most=4096)
    layers: int = setting(2, "Recurrent layers.", least=1, most=16)
    embedding_std: float = setting(0.05, "Standard deviation of initial embeddings.", above=0)
    input_dropout: float = setting(0.3, "Dropout on the merged features.", least=0, below=1)
    layer_dropout: float = setting(0.1, "Dropout between layers.", least=0, below=1)
    output_dropout: float = setting(0.3, "Dropout before the decoder.", least=0, below=1)
    unknown_rate: float = setting(
        0.01, "Least chance that a value is shown as unknown; rare ones get more.", above=0, below=1
    )
    blind_rate: float = setting(
        0.1, "Share of steps that are told nothing of the next stay.", least=0, most=1
    )
    epochs: int = setting(
        50, "Passes over the training trips.", least=1, most=100_000, optional=True
    )
    batch_size: int = setting(
        256, "Trips per step, on average.", least=1, most=65_536, optional=True
    )
    batching: str = setting(
        "mixed",
        "Batches have the same mix of lengths, or are sorted by length as in the paper.",
        choices=("mixed", "sorted"),
    )
    learning_rate: float = setting(1e-3, "AdamW's step size.", above=0, optional=True)
    schedule: str = setting(
        "constant",
        "one_cycle warms up, anneals, and keeps the last epoch instead of the best.",
        choices=("constant", "one_cycle"),
    )
    refit_lone_fold: bool = setting(False, "After a single fold, refit unless told --norefit.")
    weight_decay: float = setting(0.01, "AdamW's weight decay.", least=0)
    softmax: str = setting(
        "exact", "Train against every city, or a sample.", choices=("exact", "sampled")
    )
    negatives: int = setting(2048, "Cities in each step's sample.", least=2, most=65_536)
    precision: str = setting(
        "auto",
        "Of the decoder's products in training; auto takes bfloat16 where that is known to pay.",
        choices=("auto", "float32", "bfloat16"),
    )
    split: str = setting(
        "folds",
        "Validate on ten random folds, or on the latest tenth of the trips, as fold 0.",
        choices=("folds", "time"),
    )
    seed: int = setting(0, "Fixes folds, weights, batches and dropout.", least=0, below=2**32)

    @classmethod
    def preset(cls, name: str, **settings: Any) -> "Config":
        """The paper's model or the best one, with any `settings` on top."""
        if name not in PRESETS:
            raise JaxtripError(f"preset must be one of {', '.join(PRESETS)}, not {name!r}")
        return cls(**PRESETS[name] | settings)

    @property
    def keeps_last_epoch(self) -> bool:
        """An annealed run ends at its best, and a prior is fitted once, on the last weights."""
        return self.schedule == "one_cycle" or self.count_prior

    def sized_for(self, trips: int, targets: int) -> "Config":
        """Fills in what was left to the data: small logs get more epochs and smaller batches."""
        batch_size = self.batch_size or max(min(trips // 8, max(trips // 32, 256), 1024), 8)
        return dataclasses.replace(
            self,
            epochs=self.epochs or min(max(round(350 / targets ** (1 / 3)), 3), 30),
            batch_size=batch_size,
            learning_rate=self.learning_rate or round(max(batch_size, 256) ** 0.5 / 1600, 4),
        )
