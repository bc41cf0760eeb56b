"""Every setting of a training run. The defaults are the paper's best model."""

import dataclasses
import math
import numbers
from typing import Any

from jaxtrip.core.errors import JaxtripError

FOLDS = 10
K = 4
"""The length of list that chooses epochs and is scored out of fold."""


def _setting(default: Any, meaning: str, **allowed: Any) -> Any:
    return dataclasses.field(default=default, metadata={"help": meaning, **allowed})


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """Each field is also a flag of the same name."""

    cell: str = _setting("gru", "The recurrent cell.", choices=("gru", "lstm"))
    tied: bool = _setting(True, "Decode through the city table itself.")
    mode: str = _setting(
        "many_to_many",
        "Learn from every step of a trip, or from its last.",
        choices=("many_to_many", "many_to_one"),
    )
    weighting: str = _setting(
        "none",
        "Step t weighs 1, the share of trips reaching t that end there, or one over their number.",
        choices=("none", "share", "inverse"),
    )
    merge: str = _setting(
        "concat", "How the features' vectors are combined.", choices=("concat", "multiply")
    )
    width: int = _setting(128, "Width of the city vectors and the state.", least=1, most=4096)
    layers: int = _setting(2, "Recurrent layers.", least=1, most=16)
    embedding_std: float = _setting(0.05, "Standard deviation of initial embeddings.", above=0)
    input_dropout: float = _setting(0.3, "Dropout on the merged features.", least=0, below=1)
    layer_dropout: float = _setting(0.1, "Dropout between layers.", least=0, below=1)
    output_dropout: float = _setting(0.3, "Dropout before the decoder.", least=0, below=1)
    unknown_rate: float = _setting(
        0.01, "Least chance that a value is shown as unknown; rare ones get more.", above=0, below=1
    )
    blind_rate: float = _setting(
        0.1, "Share of steps that are told nothing of the next stay.", least=0, most=1
    )
    epochs: int = _setting(50, "Passes over the training trips.", least=1, most=100_000)
    batch_size: int = _setting(256, "Trips per step, on average.", least=1, most=65_536)
    learning_rate: float = _setting(1e-3, "AdamW's step size.", above=0)
    weight_decay: float = _setting(0.01, "AdamW's weight decay.", least=0)
    softmax: str = _setting(
        "exact", "Train against every city, or a sample.", choices=("exact", "sampled")
    )
    negatives: int = _setting(2048, "Cities in each step's sample.", least=2, most=65_536)
    precision: str = _setting(
        "auto",
        "Of the decoder's products in training; auto takes bfloat16 where that is known to pay.",
        choices=("auto", "float32", "bfloat16"),
    )
    seed: int = _setting(0, "Fixes folds, weights, batches and dropout.", least=0, below=2**32)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, _checked(field, getattr(self, field.name)))

    def differences(self, other: "Config") -> dict[str, tuple[Any, Any]]:
        theirs = dataclasses.asdict(other)
        own = dataclasses.asdict(self)
        return {name: (value, theirs[name]) for name, value in own.items() if value != theirs[name]}


def _checked(field: dataclasses.Field, value: Any) -> Any:
    """The value as its field's plain Python type, so that 1 and np.float32(1) name one run."""
    kind: Any = type(field.default)
    rules = field.metadata
    accepted: Any = {int: numbers.Integral, float: numbers.Real}.get(kind, kind)
    if not isinstance(value, accepted) or (kind is float and not math.isfinite(value)):
        problem = {int: "a whole number", float: "a finite number"}.get(kind, f"a {kind.__name__}")
    elif "choices" in rules and value not in rules["choices"]:
        problem = f"one of {', '.join(rules['choices'])}"
    elif "least" in rules and value < rules["least"]:
        problem = f"at least {rules['least']}"
    elif "above" in rules and value <= rules["above"]:
        problem = f"above {rules['above']}"
    elif "most" in rules and value > rules["most"]:
        problem = f"at most {rules['most']}"
    elif "below" in rules and value >= rules["below"]:
        problem = f"below {rules['below']}"
    else:
        return kind(value)
    raise JaxtripError(f"{field.name} must be {problem}, not {value!r}")
