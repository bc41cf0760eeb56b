"""What each method does differently. All else is shared."""

import dataclasses
import importlib.resources
import tomllib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
import pandas as pd

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.files import PathLike
from jaxtrip.data.events import Events
from jaxtrip.data.io.tables import Source
from jaxtrip.hotels.config import Method, MethodName
from jaxtrip.hotels.methods import als, bpr, listing2vec
from jaxtrip.hotels.methods.concepts import fit as concepts
from jaxtrip.hotels.methods.concepts.reviews import read_reviews
from jaxtrip.hotels.methods.hotel2vec import fit as hotel2vec
from jaxtrip.hotels.methods.queries import fit as queries
from jaxtrip.hotels.methods.queries.state import QueriesState
from jaxtrip.hotels.methods.types import fit as types
from jaxtrip.hotels.model.coldstart import ColdHotels, Imputed, impute_from_neighbours
from jaxtrip.hotels.model.embedding import Embedding, MethodState, StateT
from jaxtrip.hotels.model.inventory import Inventory
from jaxtrip.hotels.reader import HotelReader
from jaxtrip.hotels.training.inputs import FitInputs, RulesToml

ConfigT = TypeVar("ConfigT", bound=Method)


def _pooled_profiles(
    config: Method, embedding: Embedding, inventory: Inventory, events: Events
) -> np.ndarray:
    return embedding.pooled_profiles(inventory.interests(events))


@dataclasses.dataclass(frozen=True)
class Recipe(Generic[ConfigT, StateT]):
    """The functions that make up one method. The defaults suit one that learns from clicks."""

    fit: Callable[[ConfigT, FitInputs], Embedding[StateT]]
    state_type: type[StateT]
    """The class of the embedding's `state`, to restore it from a workdir."""
    profiles: Callable[[ConfigT, Embedding[StateT], Inventory, Events], np.ndarray] = (
        _pooled_profiles
    )
    """Gives each session a vector to multiply with the keys. Zero means that nothing is known."""
    impute: Callable[[Embedding[StateT], ColdHotels], Imputed] = impute_from_neighbours
    """Gives vectors to hotels that learned none."""
    read_training: Callable[[Source, HotelReader, RulesToml], Events] | None = None
    """Reads the table to fit, if that is not one of events."""
    further_columns: Callable[[RulesToml], Sequence[str]] = lambda rules: ()
    """Names the columns that its rules read."""
    further_inputs: Callable[[FitInputs], pd.DataFrame] | None = None
    """Gives any other columns that `fit` reads, so that a workdir notices if they change."""
    sizes: Callable[[Inventory], Mapping[str, object]] = lambda inventory: {}
    """Chooses the settings that were left to the data."""
    takes_source: bool = False
    """Whether `align_to` may be given."""
    rules_file: str | None = None
    """The rules that ship with it, as a path within this package."""


RECIPES: dict[MethodName, Recipe] = {
    "best": Recipe(listing2vec.fit, MethodState, takes_source=True),
    "item2vec": Recipe(listing2vec.fit, MethodState, takes_source=True),
    "listing2vec": Recipe(listing2vec.fit, MethodState, takes_source=True),
    "hotel2vec": Recipe(
        hotel2vec.fit, hotel2vec.Hotel2VecState, impute=hotel2vec.impute, takes_source=True
    ),
    "als": Recipe(als.fit, als.ALSState, profiles=als.profiles, sizes=als.sizes),
    "bpr": Recipe(bpr.fit, bpr.BPRState, profiles=bpr.profiles),
    "types": Recipe(
        types.fit,
        types.TypesState,
        profiles=types.profiles,
        impute=types.impute,
        further_columns=types.rule_columns,
        further_inputs=types.rule_inputs,
        rules_file="types/types.toml",
    ),
    "concepts": Recipe(
        concepts.fit,
        concepts.ConceptsState,
        read_training=read_reviews,
        takes_source=True,
        rules_file="concepts/concepts.toml",
    ),
    "queries": Recipe(queries.fit, QueriesState, profiles=queries.profiles),
}


def shipped_rules(method: MethodName) -> str | None:
    """The text of the rules that ship with a method, if it takes any."""
    name = RECIPES[method].rules_file
    if name is None:
        return None
    return (importlib.resources.files("jaxtrip.hotels.methods") / name).read_text("utf-8")


def read_rules(method: MethodName, file: PathLike | None = None) -> RulesToml | None:
    """Parses a file of rules or, without one, the `shipped_rules`."""
    try:
        text = Path(file).expanduser().read_text("utf-8-sig") if file else shipped_rules(method)
        return None if text is None else tomllib.loads(text)
    except (OSError, ValueError) as error:
        raise JaxtripError(f"cannot read the rules in {file}: {error}") from None
