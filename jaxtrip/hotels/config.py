"""Each method's settings. Every field is also a flag of the same name."""

import dataclasses
from typing import Any, ClassVar

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.settings import Settings, setting

K, MOST_K = 10, 1000


def _width(default: int) -> Any:
    return setting(default, "Width of the vectors.", least=1, most=1024)


def _epochs(default: int) -> Any:
    return setting(default, "Passes over the data.", least=1, most=100_000)


def _rate(default: float) -> Any:
    return setting(default, "Adagrad's step size.", above=0)


def _decay(default: float) -> Any:
    return setting(default, "Penalty on the vectors' squared length.", least=0)


def _negatives(default: float) -> Any:
    return setting(default, "Negatives from everywhere, for each pair.", least=0)


def _prior(default: float) -> Any:
    return setting(default, "Weight of a hotel's log count in its score.", least=0)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Method(Settings):
    name: ClassVar[str]
    seed: int = setting(0, "The same seed gives the same vectors.", least=0, below=2**32)
    min_dwell: float = setting(30.0, "Clicks of fewer seconds are not learned from.", least=0)
    ranker: bool = setting(True, "Where the log has the lists shown, also fit a ranker.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class SkipGram(Method):
    width: int = _width(64)
    epochs: int = _epochs(8)
    learning_rate: float = _rate(0.5)
    decay: float = _decay(0.075)
    popularity: float = _prior(0.75)
    window: int = setting(10, "Neighbours on each side that are contexts.", least=1, most=100)
    negatives: float = _negatives(2.0)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Item2Vec(SkipGram):
    name = "item2vec"
    learning_rate: float = _rate(0.4)
    decay: float = _decay(0.12)
    negatives: float = _negatives(12.0)
    alignment: float = setting(0.1, "With align_to, the weight of the distance to it.", least=0)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Listing2Vec(Item2Vec):
    name = "listing2vec"
    negatives: float = _negatives(2.0)
    market_negatives: float = setting(10.0, "Negatives from the same market; 0 is off.", least=0)
    booked_context: bool = setting(True, "The booked hotel is a context of its whole session.")
    booked_weight: float = setting(1.0, "How much a session with a booking counts.", above=0)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Hotel2Vec(Listing2Vec):
    name = "hotel2vec"
    decay: float = _decay(0.035)
    amenity_width: int = setting(15, "Width of the amenity vector.", least=1, most=1024)
    geo_width: int = setting(5, "Width of the geographic vector.", least=1, most=1024)
    click_dropout: float = setting(
        0.3, "Share of pairs that hide the click vector, as a new hotel does.", least=0, below=1
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class ALS(Method):
    name = "als"
    width: int = _width(64)
    epochs: int = _epochs(10)
    decay: float = setting(9.0, "Penalty on the vectors' squared length.", above=0)
    popularity: float = _prior(0.04)
    confidence: float = setting(50.0, "Each session with a hotel adds this confidence.", least=0)


@dataclasses.dataclass(frozen=True, kw_only=True)
class BPR(Method):
    name = "bpr"
    width: int = _width(64)
    epochs: int = _epochs(20)
    learning_rate: float = _rate(0.4)
    decay: float = _decay(0.025)
    same_market: bool = setting(True, "Negatives come from the hotel's own market.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Types(SkipGram):
    name = "types"
    width: int = _width(32)
    epochs: int = _epochs(30)
    window: int = setting(5, "Neighbours on each side that are contexts.", least=1, most=100)
    rejection_weight: float = setting(1.0, "Of a host's rejection as a negative.", least=0)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Concepts(Method):
    name = "concepts"
    width: int = _width(32)
    epochs: int = _epochs(60)
    learning_rate: float = _rate(0.1)
    decay: float = _decay(0.01)
    margin: float = setting(1.0, "By how much praise must outscore a negative.", above=0)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Queries(SkipGram):
    name = "queries"
    width: int = _width(32)
    epochs: int = _epochs(20)


METHODS: dict[str, type[Method]] = {
    own.name: own for own in (Item2Vec, Listing2Vec, Hotel2Vec, ALS, BPR, Types, Concepts, Queries)
}


def method_named(name: str, **settings: Any) -> Method:
    if name not in METHODS:
        raise JaxtripError(f"method must be one of {', '.join(METHODS)}, not {name!r}")
    if stray := settings.keys() - {field.name for field in dataclasses.fields(METHODS[name])}:
        raise JaxtripError(f"the method {name} has no setting {min(stray)}")
    return METHODS[name](**settings)
