"""Each method's settings. Every field is also a flag of the same name."""

import dataclasses
from typing import Any, ClassVar, Literal

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.settings import Settings, document_settings, setting
from jaxtrip.data.schema import EventColumns as EventColumns

DEFAULT_K = 10
"""The default length of a list."""

MethodName = Literal[
    "best", "item2vec", "listing2vec", "hotel2vec", "als", "bpr", "types", "concepts", "queries"
]


def _width(default: int) -> int:
    return setting(default, "Width of the vectors.", at_least=1, at_most=1024)


def _epochs(default: int) -> int:
    return setting(default, "Passes over the data.", at_least=1, at_most=100_000)


def _learning_rate(default: float) -> float:
    return setting(default, "Adagrad's step size.", above=0)


def _decay(default: float) -> float:
    return setting(default, "Penalty on the vectors' squared length.", at_least=0)


def _window(default: int) -> int:
    return setting(default, "Neighbours on each side that are contexts.", at_least=1, at_most=100)


def _negatives(default: float) -> float:
    return setting(default, "Negatives from everywhere, for each pair.", at_least=0)


def _popularity(default: float) -> float:
    return setting(default, "Weight of a hotel's log count in its score.", at_least=0)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Method(Settings):
    """The settings that every method has."""

    name: ClassVar[MethodName]
    reads: ClassVar[Literal["sessions", "histories", "searches"]] = "sessions"
    """Its events. With either of the last two, all of a user's are one session."""
    factorises: ClassVar[bool] = False
    """Whether it keeps its users. Such a method takes weights, and needs no order."""
    seed: int = setting(0, "The same seed gives the same vectors.", at_least=0, below=2**32)
    min_dwell: float = setting(30.0, "Clicks of fewer seconds are not learned from.", at_least=0)
    ranker: bool = setting(True, "Where the log has the lists shown, also fit a ranker.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class SkipGram(Method):
    """The settings of the methods that train by skip-gram with negative sampling."""

    width: int = _width(64)
    epochs: int = _epochs(8)
    learning_rate: float = _learning_rate(0.5)
    decay: float = _decay(0.075)
    popularity: float = _popularity(0.75)
    window: int = _window(10)
    negatives: float = _negatives(2.0)


@document_settings
@dataclasses.dataclass(frozen=True, kw_only=True)
class Item2Vec(SkipGram):
    """Skip-gram over click sessions: hotels that are clicked together get similar vectors.

    Example:
        >>> hotels.Item2Vec(width=32).negatives
        12.0
    """

    name: ClassVar[MethodName] = "item2vec"
    learning_rate: float = _learning_rate(0.4)
    decay: float = _decay(0.12)
    negatives: float = _negatives(12.0)
    alignment: float = setting(0.1, "With align_to, the weight of the distance to it.", at_least=0)


@document_settings
@dataclasses.dataclass(frozen=True, kw_only=True)
class Listing2Vec(Item2Vec):
    """Item2Vec with Airbnb's additions: the booked hotel as context, and same-market negatives.

    Example:
        >>> hotels.Listing2Vec(booked_weight=5).booked_context
        True
    """

    name: ClassVar[MethodName] = "listing2vec"
    negatives: float = _negatives(2.0)
    market_negatives: float = setting(10.0, "Negatives from the same market; 0 is off.", at_least=0)
    booked_context: bool = setting(True, "The booked hotel is a context of its whole session.")
    booked_weight: float = setting(1.0, "How much a session with a booking counts.", above=0)


@document_settings
@dataclasses.dataclass(frozen=True, kw_only=True)
class Best(Listing2Vec):
    """The default: Listing2Vec's vectors, reranked by graph counts, order, bookings and attributes.

    Example:
        >>> hotels.Best(width=32).name
        'best'
    """

    name: ClassVar[MethodName] = "best"


@document_settings
@dataclasses.dataclass(frozen=True, kw_only=True)
class Hotel2Vec(Listing2Vec):
    """Expedia's Listing2Vec with amenities and geography fused in. It needs a catalog.

    Example:
        >>> hotels.Hotel2Vec(geo_width=8).amenity_width
        15
    """

    name: ClassVar[MethodName] = "hotel2vec"
    decay: float = _decay(0.035)
    amenity_width: int = setting(15, "Width of the amenity vector.", at_least=1, at_most=1024)
    geo_width: int = setting(5, "Width of the geographic vector.", at_least=1, at_most=1024)
    click_dropout: float = setting(
        0.3, "Share of pairs that hide the click vector, as a new hotel does.", at_least=0, below=1
    )


@document_settings
@dataclasses.dataclass(frozen=True, kw_only=True)
class ALS(Method):
    """Factorises the matrix of users and hotels by confidence-weighted alternating least squares.

    A setting that is None follows from the data: it grows with the hotels of large markets.

    Example:
        >>> hotels.ALS(confidence=20).epochs
        10
    """

    name: ClassVar[MethodName] = "als"
    factorises = True
    width: int | None = setting(None, "Width of the vectors: 64 to 256.", at_least=1, at_most=1024)
    epochs: int = _epochs(10)
    decay: float | None = setting(
        None, "Penalty on the vectors' squared length: 9 to 144.", above=0
    )
    popularity: float = _popularity(0.04)
    confidence: float | None = setting(
        None, "Each session with a hotel adds this confidence: 50 to 800.", at_least=0
    )


@document_settings
@dataclasses.dataclass(frozen=True, kw_only=True)
class BPR(Method):
    """Bayesian personalised ranking: a user's hotels are to outscore those that they never saw.

    Example:
        >>> hotels.BPR(same_market=False).name
        'bpr'
    """

    name: ClassVar[MethodName] = "bpr"
    factorises = True
    width: int = _width(64)
    epochs: int = _epochs(20)
    learning_rate: float = _learning_rate(0.4)
    decay: float = _decay(0.025)
    same_market: bool = setting(True, "Negatives come from the hotel's own market.")


@document_settings
@dataclasses.dataclass(frozen=True, kw_only=True)
class Types(SkipGram):
    """Airbnb's user types and listing types, learned from bookings and hosts' rejections.

    It needs events with users and times. Rules say what makes a type.

    Example:
        >>> hotels.Types(rejection_weight=0).window
        5
    """

    name: ClassVar[MethodName] = "types"
    reads = "histories"
    width: int = _width(32)
    epochs: int = _epochs(30)
    window: int = _window(5)
    rejection_weight: float = setting(
        1.0, "Weight of a host's rejection as a negative.", at_least=0
    )


@document_settings
@dataclasses.dataclass(frozen=True, kw_only=True)
class Concepts(Method):
    """Expedia's travel concepts, such as "family friendly", learned from what reviews praise.

    Example:
        >>> hotels.Concepts(margin=0.5).width
        32
    """

    name: ClassVar[MethodName] = "concepts"
    width: int = _width(32)
    epochs: int = _epochs(60)
    learning_rate: float = _learning_rate(0.1)
    decay: float = _decay(0.01)
    margin: float = setting(1.0, "By how much praise must outscore a negative.", above=0)


@document_settings
@dataclasses.dataclass(frozen=True, kw_only=True)
class Queries(SkipGram):
    """Airbnb's query embeddings: places and free text, learned from each user's searches.

    Example:
        >>> hotels.Queries(window=3).epochs
        20
    """

    name: ClassVar[MethodName] = "queries"
    reads = "searches"
    width: int = _width(32)
    epochs: int = _epochs(20)


METHODS: dict[str, type[Method]] = {
    method.name: method
    for method in (Best, Item2Vec, Listing2Vec, Hotel2Vec, ALS, BPR, Types, Concepts, Queries)
}


def method_named(name: str, **settings: Any) -> Method:
    """The config of the method with this name. It refuses settings that the method lacks."""
    if name not in METHODS:
        raise JaxtripError(f"method must be one of {', '.join(METHODS)}, not {name!r}")
    if stray := settings.keys() - {field.name for field in dataclasses.fields(METHODS[name])}:
        raise JaxtripError(f"the method {name} has no setting {min(stray)}")
    return METHODS[name](**settings)


def as_method(method: object) -> Method:
    """The config that a name or a config stands for. Otherwise an error says what to write."""
    if isinstance(method, str):
        return method_named(method)
    if isinstance(method, Method) and hasattr(method, "name"):
        return method
    if isinstance(method, type) and method in METHODS.values():
        raise JaxtripError(
            f"method must be a config, not a class: write hotels.{method.__name__}()"
        )
    raise JaxtripError(
        'method must be a name such as "als" or a config such as hotels.ALS(width=32), not a '
        f"value of type {type(method).__name__}. The names are {', '.join(METHODS)}, "
        "and a catalog is given as catalog=..."
    )
