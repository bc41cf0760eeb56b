"""The requests and replies of the routes of trips. Their docstrings show in /openapi.json."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, StrictBool

from jaxtrip.serving import limits
from jaxtrip.trips.config import DEFAULT_BEAM, DEFAULT_K, DEFAULT_STEPS

InputKind = Literal["checkin", "checkout", "time", "date", "category", "number", "region"]
_Last = Annotated[
    StrictBool | None,
    Field(description="Whether the next stay ends the trip. By default, neither is assumed."),
]


class TripSoFar(limits.Body):
    """A trip so far, and what is known of its user and its next stay."""

    stays: limits.Records
    history: limits.History = Field([], description="The same user's earlier stays.")
    next: limits.Record | None = None


class TripWithRules(TripSoFar):
    """With what its answer may hold."""

    exclude_visited: StrictBool = False
    exclude_current: StrictBool = False
    candidates: limits.Ids | None = Field(None, description="The only cities to give.")
    where: limits.Conditions | None = Field(None, description='Such as ["country=Gondal"].')


class NextTrip(TripWithRules):
    """A trip so far, and how many cities to give."""

    last: _Last = None
    k: limits.BodyK = DEFAULT_K


class NextRequest(NextTrip):
    """One trip, or a batch of `trips`. Then each other field serves those that lack it."""

    stays: limits.Records = Field([], description="Required, unless there are `trips`.")
    trips: Annotated[list[NextTrip], Field(max_length=limits.TRIPS)] | None = None


class PlanRequest(TripWithRules):
    """A trip so far, and the plans to give."""

    steps: Annotated[int, Field(ge=1, le=limits.PLAN_STEPS, strict=True)] = DEFAULT_STEPS
    k: Annotated[int, Field(ge=1, le=limits.PLAN_K, strict=True)] = DEFAULT_K
    beam: Annotated[int, Field(ge=1, le=limits.PLAN_BEAM, strict=True)] = DEFAULT_BEAM
    end: limits.Cell = Field(None, description="The city that must be the last stop.")
    repeats: StrictBool = False


class SimilarQuery(BaseModel, extra="forbid"):
    """A city, and what may stand beside it. Repeat a rule's name for several."""

    item: limits.Words
    k: limits.QueryK = 10
    where: limits.Conditions = []
    candidates: list[str] | None = None


class ExplainRequest(TripSoFar):
    """A trip so far, and the city to explain."""

    item: limits.Id
    last: _Last = None


class City(BaseModel):
    """A city's id, and whatever else is known of it."""

    id: str
    name: str | None = None
    country: str | None = None
    label: str | None = Field(None, description="If others have its name, one that is its own.")
    about: str | None = Field(None, description="The places' first further column of text.")
    latitude: float | None = None
    longitude: float | None = None


class Recommendation(City):
    """A city, with the probability that it comes next."""

    probability: float


class SimilarCity(City):
    """A city, with the cosine of its vector."""

    score: float


class Itinerary(BaseModel):
    """The next stops in order, and the probability of them all."""

    stops: list[City]
    probability: float


class TripReply(BaseModel):
    """What in the request could not be used."""

    unknown: dict[str, list[str]] = Field(description="By column, values never seen in training.")
    ignored: list[str] = Field(description="Columns that the model does not use.")


class NextReply(TripReply):
    """The likeliest next cities, best first."""

    recommendations: list[Recommendation]


class BatchReply(BaseModel):
    """A reply for each of the trips, in order."""

    results: list[NextReply]


class PlanReply(TripReply):
    """The likeliest plans, best first."""

    plans: list[Itinerary]


class StayEffect(City):
    """How far one stay moves the probability, and where training trips went from its city."""

    probability_without: float
    effect: float
    trips_went_on: int
    next: int
    later: int


class ExplainReply(TripReply):
    """Why one city is as likely as it is."""

    item: str
    probability: float
    stays: list[StayEffect]
    history_effect: float | None = None
    summary: str


class CitiesReply(BaseModel):
    """The cities that match a query."""

    cities: list[City]


class SimilarReply(BaseModel):
    """The nearest cities, best first."""

    results: list[SimilarCity]


class InputColumn(BaseModel):
    """A column that a stay may have."""

    name: str
    kind: InputKind
    of_next: bool = Field(description="Whether `next` may have it too.")
    values: list[str] | None = Field(description="Of text, up to 500 values that the model knows.")


class TripInputs(BaseModel):
    """What a request may tell this model."""

    item: str = Field(description="The column that a stay must have.")
    columns: list[InputColumn]
    last: bool = Field(description="Whether it uses `last`.")
    history: bool = Field(description="Whether it uses `history`.")
    groups: dict[str, list[str]] = Field(description="Columns and values that `where` may name.")
    points: list[list[float]] = Field(description="Where the most visited cities are, if known.")
