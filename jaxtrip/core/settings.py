"""Frozen dataclasses whose fields carry their own meaning and limits."""

import dataclasses
import math
import numbers
from typing import Any

from jaxtrip.core.errors import JaxtripError


def setting(default: Any, meaning: str, **allowed: Any) -> Any:
    """A field that may be limited by `choices`, `least`, `above`, `most` and `below`.

    One that is `optional` may also be None.
    """
    return dataclasses.field(default=default, metadata={"help": meaning, **allowed})


@dataclasses.dataclass(frozen=True)
class Settings:
    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, _checked(field, getattr(self, field.name)))


def differences(first: Any, second: Any) -> dict[str, tuple[Any, Any]]:
    """The fields in which two dataclasses of one type differ."""
    own, theirs = dataclasses.asdict(first), dataclasses.asdict(second)
    return {name: (value, theirs[name]) for name, value in own.items() if value != theirs[name]}


def _checked(field: dataclasses.Field, value: Any) -> Any:
    """The value as its field's plain Python type, so that 1 and np.float32(1) name one run."""
    kind: Any = type(field.default)
    rules = field.metadata
    if value is None and rules.get("optional"):
        return None
    if kind is tuple:
        value = (value,) if isinstance(value, str) else value
        value = tuple(value) if isinstance(value, list) else value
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
