"""Every setting of a training run. The defaults are the paper's best model."""

import dataclasses

from jaxtrip.core.settings import Settings, setting

FOLDS = 10
K = 4
"""The length of list that chooses epochs and is scored out of fold."""
LONGEST_CONTEXT = 256
"""The most earlier stays that a prediction looks at."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config(Settings):
    """Each field is also a flag of the same name."""

    cell: str = setting("gru", "The recurrent cell.", choices=("gru", "lstm"))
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
    epochs: int = setting(50, "Passes over the training trips.", least=1, most=100_000)
    batch_size: int = setting(256, "Trips per step, on average.", least=1, most=65_536)
    learning_rate: float = setting(1e-3, "AdamW's step size.", above=0)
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
    seed: int = setting(0, "Fixes folds, weights, batches and dropout.", least=0, below=2**32)
