"""The requests and replies of the routes of hotels. Their docstrings show in /openapi.json."""

import itertools
from typing import Annotated, Any

from pydantic import BaseModel, Field, FiniteFloat

from jaxtrip.hotels.config import DEFAULT_K
from jaxtrip.hotels.recommender import HotelRecommender
from jaxtrip.serving import limits


class HotelRules(limits.Body):
    """What a list may hold, and what it tells of each hotel. In a query, repeat a name."""

    where: limits.Conditions = Field([], description='Such as ["price<200", "stars>=4"].')
    candidates: limits.Ids | None = Field(None, description="The hotels that are available.")
    columns: limits.Conditions = Field([], description="Those of the catalogue to give too.")

    def rules(self) -> dict[str, Any]:
        """As keywords."""
        return {name: getattr(self, name) for name in HotelRules.model_fields}


class ListQuery(HotelRules):
    """The same in a query, with the length of the list."""

    k: limits.QueryK = DEFAULT_K
    candidates: list[str] | None = Field(None, max_length=limits.CANDIDATES)  # type: ignore[assignment]

    def unknown_to(self, model: HotelRecommender) -> list[str]:
        """The candidates that it does not know."""
        ids = self.candidates or []
        return list(itertools.compress(ids, ~model.knows(ids)))


class SimilarHotelsQuery(ListQuery):
    """For the hotels that are like one."""

    hotel: limits.Words
    everywhere: bool = False


class PopularQuery(ListQuery):
    """For those of a market, under any of a few spellings."""

    market: list[str] = Field([], max_length=4)


class SearchQuery(ListQuery):
    """For those that fit a wish."""

    concept: limits.Words
    market: limits.Words = ""


class UserQuery(ListQuery):
    """For those that suit a user."""

    user: limits.Words
    everywhere: bool = False


class Session(HotelRules):
    """A live session, and perhaps the hotels to rank for it."""

    events: limits.Records = Field(
        [], description="In order, each with item_id and perhaps action."
    )
    market: limits.Cell = None
    candidates: (
        Annotated[list[limits.Id], Field(min_length=1, max_length=limits.CANDIDATES)] | None
    ) = None
    prices: Annotated[list[FiniteFloat | None], Field(max_length=limits.CANDIDATES)] | None = Field(
        None, description="One for each candidate, for the ranker."
    )
    k: limits.BodyK = DEFAULT_K


class Results(BaseModel):
    """Hotels or places, best first."""

    results: list[dict[str, Any]]
    unknown: list[str] = Field(
        default=[], description="Hotels and markets that the model does not know."
    )


class QueryVector(BaseModel):
    """For an index of `hotels export --retrieval`."""

    vector: list[float]
    market: str | None


class SearchResults(Results):
    """Hotels, with how the search was understood."""

    concepts: list[str]
    notes: list[str] = Field(description="What was guessed or ignored, and if no answer is good.")


class HotelInputs(BaseModel):
    """What one model knows of its hotels."""

    method: str
    markets: int = Field(description="How many it knows.")
    columns: dict[str, str] = Field(
        description="For each of name, type, stars, rating and price that it has, the column."
    )
