"""Airbnb's long-term preference: user types and listing types in one space."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.progress import log
from jaxtrip.core.vocabulary import Vocabulary
from jaxtrip.data.catalog import Catalog
from jaxtrip.data.events import Action, Events
from jaxtrip.hotels import rules as typing_rules
from jaxtrip.hotels import skipgram
from jaxtrip.hotels.coldstart import Imputed
from jaxtrip.hotels.config import Types
from jaxtrip.hotels.embedding import ATTRIBUTES, Embedding, Lesson
from jaxtrip.hotels.inventory import Inventory
from jaxtrip.hotels.rules import END_OF_TIME, SIDES, Rule, as_of
from jaxtrip.hotels.sampling import Pairs, window_pairs


@dataclasses.dataclass(frozen=True, eq=False)
class Typist:
    events: Events
    hotels: np.ndarray
    """Each row's."""
    listed: dict[str, Any]
    """The catalog's values for a side's rule, by hotel."""

    def values(self, side: str, rule: Rule) -> pd.Series | None:
        """What the rule's column says at each row, if it is to be had."""
        if (own := self.listed.get(f"{side}.{rule.name}")) is not None:
            return pd.Series(np.asarray(own)[self.hotels])
        return rule.read(self.events.cells)

    def types(
        self, side: str, rules: list[Rule], rows: np.ndarray, times: np.ndarray
    ) -> pd.DataFrame:
        """The type of the user or listing of each of `rows` at its time, a column for each rule."""
        owners = self.events.session_of_row if side == "user" else self.hotels
        asked, parts = pd.DataFrame({"owner": owners[rows], "time": times}), {}
        for rule in rules:
            values = self.values(side, rule)
            if values is None and rule.columns:
                values = pd.Series(np.full(len(owners), np.nan))
            own = as_of(rule, self.events, values, owners, asked) if rule.history else values
            assert own is not None
            parts[rule.name] = rule.label(own if rule.history else own.iloc[rows])
        return pd.DataFrame(parts)


def inputs_of(lesson: Lesson) -> pd.DataFrame:
    """Every value that the rules read."""
    typist, rules = _prepare(lesson)
    named = [(side, rule) for side in SIDES for rule in rules[side] if rule.columns]
    return pd.DataFrame({f"{side}.{rule.name}": typist.values(side, rule) for side, rule in named})


def fit(config: Types, lesson: Lesson) -> Embedding:
    events, (typist, rules) = lesson.events, _prepare(lesson)
    for side in SIDES:
        log.info("%s types are by %s", side, ", ".join(rule.name for rule in rules[side]))
    rows, times = np.arange(len(events)), events.frame["time"].to_numpy()
    parts = {side: typist.types(side, rules[side], rows, times) for side in SIDES}
    names = {side: _names(side, own) for side, own in parts.items()}
    terms = Vocabulary.fit(pd.concat(names.values()))
    tokens = np.column_stack([terms.encode(names[side]) for side in SIDES])
    booked, rejected = (events.actions == own for own in (Action.BOOKING, Action.REJECTION))
    if not booked.any():
        raise JaxtripError("types learns from bookings, and the events have none")
    users = events.session_of_row[booked].repeat(2)
    pairs = window_pairs(users, tokens[booked].ravel(), np.ones(len(users)), config.window)
    against = np.full(rejected.sum(), -config.rejection_weight)
    guests, hosts = tokens[rejected].T
    pairs += [Pairs(guests, hosts, against), Pairs(hosts, guests, against)]
    one_market = np.zeros(len(terms), int)
    params, learned = skipgram.fit(Pairs.joined(pairs), one_market, config, lesson.epochs)
    learned[tokens[rejected & (config.rejection_weight > 0)]] = True
    both = np.hstack([params[skipgram.INPUTS], params[skipgram.OUTPUTS]])
    own = {"rules": lesson.rules} | {f"catalog.{n}": v for n, v in typist.listed.items()}
    for place, side in enumerate(SIDES):
        known = parts[side].set_axis(tokens[:, place])[learned[tokens[:, place]]].drop_duplicates()
        own |= {side: known.to_dict("list"), f"{side}_tokens": known.index.to_numpy()}
    latest = np.zeros(len(lesson.inventory), int)
    by_time = np.argsort(times, kind="stable")
    latest[typist.hotels[by_time]] = by_time
    now = typist.types("listing", rules["listing"], latest, np.full(len(latest), END_OF_TIME))
    vectors, contexts = np.split(_vectors("listing", now, both, own), 2, axis=1)
    # A request that was turned down says that a listing is wanted, but not that it can be had.
    demand = np.bincount(typist.hotels, np.select([booked, rejected], [1, 0], 0.5), len(latest))
    bias, is_hotel = config.popularity * np.log1p(demand, dtype="f"), np.arange(len(latest)) > 0
    return Embedding.of(vectors, contexts, bias, is_hotel, terms=terms, term_vectors=both, own=own)


def profiles(
    config: Types, embedding: Embedding, inventory: Inventory, events: Events
) -> np.ndarray:
    """Each user's type at a last row without a hotel, a request, or else after all the rows."""
    own = embedding.own
    rules = [rule for rule in typing_rules.parse(own["rules"])["user"] if rule.name in own["user"]]
    listed = {
        name.removeprefix("catalog."): np.append(
            values, np.full(len(inventory) - len(values), np.nan)
        )
        for name, values in own.items()
        if name.startswith("catalog.user.")
    }
    if "time" not in events.frame:
        events = dataclasses.replace(events, frame=events.frame.assign(time=np.datetime64(0, "us")))
        times = np.full(len(events.starts), END_OF_TIME)
    else:
        last = events.frame.iloc[events.lasts]
        times = np.where(last["item"].isna(), last["time"], END_OF_TIME)
    parts = Typist(events, inventory.encode(events), listed).types(
        "user", rules, events.lasts, times
    )
    if new := (embedding.terms.encode(_names("user", parts)) == 0).sum():
        log.info("%s users are of a type not seen, and get the nearest types' mean", f"{new:,}")
    both = _vectors("user", parts, embedding.term_vectors, own)
    return embedding.as_profile(*np.split(both, 2, axis=1))


def impute(
    embedding: Embedding, neighbours: csr_array, catalog: Catalog, markets: pd.Series
) -> Imputed:
    """A new listing has a type too: that of its attributes, with no history."""
    own, parts, blank = embedding.own, {}, pd.Series(np.full(len(catalog.frame), np.nan))
    for rule in typing_rules.parse(own["rules"])["listing"]:
        if rule.name in own["listing"]:
            values = None if rule.history else _listed(rule, catalog)
            values = blank.fillna(0) if rule.history == "bookings" else values
            parts[rule.name] = rule.label(blank if values is None else values)
    vectors, contexts = np.split(
        _vectors("listing", pd.DataFrame(parts), embedding.term_vectors, own), 2, axis=1
    )
    return Imputed(vectors, contexts, np.full(len(blank), ATTRIBUTES))


def _listed(rule: Rule, catalog: Catalog) -> pd.Series | None:
    """Under the column's own name, or under the one that the catalog gives it."""
    values = rule.read(catalog.cells)
    return catalog.frame.get(rule.columns[0]) if values is None and rule.columns else values


def _prepare(lesson: Lesson) -> tuple[Typist, dict[str, list[Rule]]]:
    """With only the rules that this data can answer."""
    if "time" not in lesson.events.frame:
        raise JaxtripError(
            "types needs times, to know what came before a booking: see --time_column"
        )
    rules, catalog, listed = typing_rules.parse(lesson.rules or {}), lesson.catalog, {}
    for side in SIDES:
        # A user's own rules must not read the listing that is being asked for.
        for rule in (own for own in rules[side] if side == "listing" or own.history):
            values = _listed(rule, catalog)
            if values is not None and values.notna().any():
                values = values.set_axis(catalog.frame.index).reindex(
                    [None, *lesson.inventory.hotels.values]
                )
                listed[f"{side}.{rule.name}"] = (
                    values.to_numpy(float) if rule.edges else rule.label(values).tolist()
                )
    typist = Typist(lesson.events, lesson.inventory.encode(lesson.events), listed)
    for side in SIDES:
        rules[side] = [
            r for r in rules[side] if not r.columns or typist.values(side, r) is not None
        ]
        if not rules[side]:
            raise JaxtripError(f"the data has the columns of no [{side}] rule")
    return typist, rules


def _names(side: str, parts: pd.DataFrame) -> pd.Series:
    first, *others = (f"{name}=" + column.astype("str") for name, column in parts.items())
    return f"{side}:" + (sum(("," + own for own in others), first))


def _vectors(side: str, parts: pd.DataFrame, table: np.ndarray, own: dict[str, Any]) -> np.ndarray:
    """Each type's vector or, if it has none, the mean of those that agree with it in most rules."""
    known, vectors = pd.DataFrame(own[side]).to_numpy(object), table[own[f"{side}_tokens"]]
    places, distinct = pd.MultiIndex.from_frame(parts).factorize()
    agreements = ((known == np.array(one, object)).sum(axis=1) for one in distinct)
    return np.stack([vectors[same == same.max()].mean(axis=0) for same in agreements])[places]
