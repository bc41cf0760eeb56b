"""Skip-gram over each user's bookings, as a sequence of user types and listing types."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.progress import log, report_count
from jaxtrip.core.vocabulary import UNKNOWN, Vocabulary
from jaxtrip.data.actions import Action
from jaxtrip.data.events import Events
from jaxtrip.hotels.config import Types
from jaxtrip.hotels.methods.types.assigner import (
    END_OF_TIME,
    CatalogValues,
    TypeAssigner,
    catalog_values,
    type_names,
)
from jaxtrip.hotels.methods.types.rules import SIDES, Rule, Side, TypeRules
from jaxtrip.hotels.model.coldstart import ColdHotels, Imputed
from jaxtrip.hotels.model.embedding import Embedding, MethodState, Origin, StoredValues
from jaxtrip.hotels.model.inventory import Inventory
from jaxtrip.hotels.training.inputs import FitInputs, RulesToml
from jaxtrip.hotels.training.sampling import Pairs, window_pairs
from jaxtrip.hotels.training.skipgram import train_skipgram

_CATALOG_PREFIX = "catalog."


class LearnedTypes(NamedTuple):
    """The types of one side that have a vector."""

    labels: pd.DataFrame
    """A row for each type, and a column for each rule that the training data could answer."""
    tokens: np.ndarray
    """Each type's row among the term vectors."""

    def look_up(self, types: pd.DataFrame, term_vectors: np.ndarray) -> np.ndarray:
        """Each type's vector or, if it has none, the mean of those that agree in most rules."""
        labels, vectors = self.labels.to_numpy(object), term_vectors[self.tokens]
        codes, distinct = pd.MultiIndex.from_frame(types).factorize()
        means = []
        for wanted in distinct:
            agreement = (labels == np.array(wanted, object)).sum(axis=1)
            means.append(vectors[agreement == agreement.max()].mean(axis=0))
        return np.stack(means)[codes]


@dataclasses.dataclass(frozen=True, eq=False)
class TypesState(MethodState):
    """What it takes to find the type of a new user or listing, and its vector."""

    rules: TypeRules
    catalog_values: CatalogValues
    learned: Mapping[Side, LearnedTypes]

    def rules_used(self, side: Side) -> list[Rule]:
        """The rules that this side's types were made by."""
        return [rule for rule in self.rules.of(side) if rule.name in self.learned[side].labels]

    def known_values(self) -> Mapping[str, Sequence[str]]:
        """The columns of the rules in use and, of those that are text, their labels."""
        known: dict[str, list[str]] = {}
        for rule in (rule for side in SIDES for rule in self.rules_used(side)):
            labels = [] if rule.edges else self.learned[rule.side].labels[rule.name].tolist()
            for column in rule.columns:
                known[column] = known.get(column, []) + labels
        return known

    def to_stored(self) -> StoredValues:
        """The values to save."""
        stored: dict[str, object] = {"rules": self.rules.toml}
        stored |= {_CATALOG_PREFIX + key: values for key, values in self.catalog_values.items()}
        for side, types in self.learned.items():
            stored[side] = types.labels.to_dict("list")
            stored[f"{side}_tokens"] = types.tokens
        return stored

    @classmethod
    def from_stored(cls, stored: StoredValues) -> Self:
        """The inverse of `to_stored`."""
        from_catalog = {
            key.removeprefix(_CATALOG_PREFIX): values
            for key, values in stored.items()
            if key.startswith(_CATALOG_PREFIX)
        }
        learned = {
            side: LearnedTypes(pd.DataFrame(stored[side]), stored[f"{side}_tokens"])
            for side in SIDES
        }
        return cls(TypeRules.parse(stored["rules"]), from_catalog, learned)


def fit(config: Types, inputs: FitInputs) -> Embedding[TypesState]:
    """Learns a vector for each type, and gives each listing that of its latest type."""
    events = inputs.events
    assigner, all_rules, rules = _prepare(inputs)
    for side in SIDES:
        log.info("%s types are by %s", side, ", ".join(rule.name for rule in rules[side]))
    rows, times = np.arange(len(events)), events.frame["time"].to_numpy()
    types = {side: assigner.types(rules[side], rows, times) for side in SIDES}
    names = {side: type_names(side, types[side]) for side in SIDES}
    terms = Vocabulary.fit(pd.concat(names.values()))
    tokens = {side: terms.encode(names[side]) for side in SIDES}

    one_market = np.zeros(len(terms), int)
    trained = train_skipgram(_pairs(config, events, tokens), one_market, config, inputs.runner)
    term_vectors = np.hstack([trained.inputs, trained.outputs])
    learned = {}
    for side in SIDES:
        is_learned = trained.is_learned.copy()
        if config.rejection_weight > 0:
            is_learned[tokens[side][events.actions == Action.REJECTION]] = True
        distinct = types[side].set_axis(tokens[side])[is_learned[tokens[side]]].drop_duplicates()
        learned[side] = LearnedTypes(distinct.reset_index(drop=True), distinct.index.to_numpy())

    hotel_count = len(inputs.inventory)
    latest_rows, by_time = np.zeros(hotel_count, int), np.argsort(times, kind="stable")
    latest_rows[assigner.hotels[by_time]] = by_time
    latest_types = assigner.types(rules["listing"], latest_rows, np.full(hotel_count, END_OF_TIME))
    vectors, contexts = np.split(learned["listing"].look_up(latest_types, term_vectors), 2, axis=1)
    demand = np.bincount(assigner.hotels, _demand(events), hotel_count)
    return Embedding.of(
        vectors,
        contexts=contexts,
        bias=config.popularity * np.log1p(demand, dtype=np.float32),
        is_learned=np.arange(hotel_count) != UNKNOWN,
        state=TypesState(all_rules, assigner.catalog_values, learned),
        terms=terms,
        term_vectors=term_vectors,
    )


def profiles(
    config: Types, embedding: Embedding[TypesState], inventory: Inventory, events: Events
) -> np.ndarray:
    """The vector of each user's type: at a last row without a hotel, or else after all rows."""
    state = embedding.state
    if "time" in events.frame:
        last = events.frame.iloc[events.lasts]
        times = np.where(last["item"].isna(), last["time"], END_OF_TIME)
    else:
        events = dataclasses.replace(events, frame=events.frame.assign(time=np.datetime64(0, "us")))
        times = np.full(len(events.starts), END_OF_TIME)
    # Hotels that were added after the fit have no values.
    padded = {
        key: np.append(values, np.full(len(inventory) - len(values), np.nan))
        for key, values in state.catalog_values.items()
        if key.startswith("user.")
    }
    assigner = TypeAssigner(events, inventory.encode(events), padded)
    types = assigner.types(state.rules_used("user"), events.lasts, times)
    is_new = embedding.terms.encode(type_names("user", types)) == UNKNOWN
    report_count(is_new.sum(), "%s users are of a type not seen, and get the nearest types' mean")
    return embedding.keys_as_profile(state.learned["user"].look_up(types, embedding.term_vectors))


def impute(embedding: Embedding[TypesState], cold: ColdHotels) -> Imputed:
    """Gives each new listing the vector of the type that its attributes make, with no history."""
    state, count = embedding.state, len(cold.catalog.frame)
    labels = {}
    for rule in state.rules_used("listing"):
        values = None if rule.history else rule.values_in_catalog(cold.catalog)
        if values is None:
            values = pd.Series(np.full(count, 0.0 if rule.history == "bookings" else np.nan))
        labels[rule.name] = rule.label(values)
    keys = state.learned["listing"].look_up(pd.DataFrame(labels), embedding.term_vectors)
    vectors, contexts = np.split(keys, 2, axis=1)
    return Imputed(vectors, contexts, np.full(count, Origin.ATTRIBUTES))


def rule_columns(rules: RulesToml) -> list[str]:
    """Every column that the rules name."""
    return [column for rule in TypeRules.parse(rules).rules for column in rule.columns]


def rule_inputs(inputs: FitInputs) -> pd.DataFrame:
    """Every value that the rules read, at each event."""
    assigner, _, rules = _prepare(inputs)
    with_columns = [rule for side in SIDES for rule in rules[side] if rule.columns]
    return pd.DataFrame({rule.key: assigner.values(rule) for rule in with_columns})


def _prepare(inputs: FitInputs) -> tuple[TypeAssigner, TypeRules, dict[Side, list[Rule]]]:
    """The assigner of the training events, all the rules, and those that this data can answer."""
    events, inventory = inputs.events, inputs.inventory
    if "time" not in events.frame:
        raise JaxtripError(
            "types needs times, to know what came before a booking: see --time_column"
        )
    rules = TypeRules.parse(inputs.rules or {})
    from_catalog = catalog_values(rules, inputs.catalog, inventory)
    assigner = TypeAssigner(events, inventory.encode(events), from_catalog)
    open_rules = [rule for rule in rules.rules if rule.buckets and assigner.can_apply(rule)]
    rules, usable = rules.with_edges({r: assigner.quantile_edges(r) for r in open_rules}), {}
    for side in SIDES:
        usable[side] = [rule for rule in rules.of(side) if assigner.can_apply(rule)]
        if not usable[side]:
            raise JaxtripError(f"the data has the columns of no [{side}] rule")
    return assigner, rules, usable


def _pairs(config: Types, events: Events, tokens: Mapping[Side, np.ndarray]) -> list[Pairs]:
    """Pairs within each user's bookings, and a negative pair for each rejection."""
    is_booked, is_rejected = events.actions == Action.BOOKING, events.actions == Action.REJECTION
    if not is_booked.any():
        raise JaxtripError("types learns from bookings, and the events have none")
    # Each booking is two tokens: the user's type at the time, and then the listing's.
    sequence = np.column_stack([tokens["user"], tokens["listing"]])[is_booked].ravel()
    users = events.session_of_row[is_booked].repeat(2)
    parts = window_pairs(users, sequence, np.ones(len(users)), config.window)
    guests, listings = tokens["user"][is_rejected], tokens["listing"][is_rejected]
    weights = np.full(len(guests), -config.rejection_weight)
    parts += [Pairs(guests, listings, weights), Pairs(listings, guests, weights)]
    return parts


def _demand(events: Events) -> np.ndarray:
    """What each request adds to its listing's popularity: half, unless it is settled."""
    # A request that was turned down says that a listing is wanted, but not that it can be had.
    is_booked, is_rejected = events.actions == Action.BOOKING, events.actions == Action.REJECTION
    return np.select([is_booked, is_rejected], [1, 0], default=0.5)
