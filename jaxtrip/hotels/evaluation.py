"""Scores on sessions that a model has not seen: of the last hotel, and of the booked one."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jaxtrip.core import metrics
from jaxtrip.core.hashing import hash_rows
from jaxtrip.data.events import Action, Events
from jaxtrip.hotels import live, ranker
from jaxtrip.hotels.baselines import baselines
from jaxtrip.hotels.inventory import EVERYWHERE
from jaxtrip.hotels.model import Model

MODEL = "model"
_CLICKS_BEFORE = 5
_LONGEST_HISTORY = 1000


@dataclasses.dataclass(frozen=True, eq=False)
class Report:
    k: int
    ranks: Mapping[str, np.ndarray] = dataclasses.field(repr=False)
    """Of each session's last hotel in its whole market, by the model and by each baseline."""
    history: np.ndarray = dataclasses.field(repr=False)
    """How many hotels came before it."""
    popularity: np.ndarray = dataclasses.field(repr=False)
    """In how many training sessions it is."""
    moved: int
    """The sessions whose last hotel is in another market than `recommend` would have searched."""
    left_out: Mapping[str, int]
    bookings: pd.DataFrame = dataclasses.field(repr=False)
    """The booked hotel's rank by each scorer, for each booking and number of `clicks_before`."""

    @property
    def scores(self) -> dict[str, metrics.Scores]:
        """Hit rate and NDCG are cut off at k, and MRR is not."""
        return {
            name: dataclasses.replace(
                metrics.summarise(own * (own <= self.k)), mrr=float(metrics.reciprocal(own).mean())
            )
            for name, own in self.ranks.items()
        }

    @property
    def booked_ranks(self) -> pd.DataFrame:
        groups = self.bookings.groupby("clicks_before")
        return groups.size().to_frame("bookings").join(groups.mean())

    def as_json(self) -> dict[str, Any]:
        others = {name: vars(own) | {"hit_rate": own.accuracy} for name, own in self.scores.items()}
        return {
            "k": self.k,
            **others.pop(MODEL, {"targets": 0}),
            "baselines": others,
            "booked_rank": self.booked_ranks.reset_index().to_dict("records"),
            "changed_market": self.moved,
            "left_out": dict(self.left_out),
        }

    def __str__(self) -> str:
        lines = [f"The last hotel of {len(self.history):,} sessions, ranked in its own market", ""]
        lines.append(f"{'':<15}{f'hit@{self.k}':>8}{'95% interval':>19}{'MRR':>9}")
        lines += [
            f"{name:<15}{own.accuracy:>8.4f}{own.interval[0]:>9.4f} to {own.interval[1]:.4f}"
            f"{own.mrr:>9.4f}"
            for name, own in self.scores.items()
        ]
        if self.moved:
            lines.append(
                f"{self.moved:,} changed market for it, which `recommend` would need to be told."
            )
        if not self.ranks:
            lines = ["Nothing is left to score."]
        if len(self.bookings):
            among = "the list shown" if "order_shown" in self.bookings else "its market"
            lines += ["", f"The booked hotel's mean rank in {among}, so many clicks before", ""]
            lines.append(self.booked_ranks.reset_index().round(2).to_string(index=False))
        if reasons := [f"{n:,} {why.replace('_', ' ')}" for why, n in self.left_out.items() if n]:
            lines += ["", f"Sessions left out: {', '.join(reasons)}."]
        return "\n".join(lines)


def event_hashes(events: Events) -> np.ndarray:
    """Of whose each event is, when, and of what. Names given to cut sessions vary with the file."""
    owner = "session" if "session" in events.columns or "user" not in events.frame else "user"
    moment = next(([name] for name in ("time", "order") if name in events.frame), [])
    return hash_rows(events.frame[[owner, *moment, "item"]])


def evaluate(
    model: Model, ranking: dict[str, np.ndarray], events: Events, k: int, trained_on: np.ndarray
) -> Report:
    is_trained = np.isin(event_hashes(events), trained_on)
    if "time" not in events.frame:  # An id, a step and a hotel may recur by chance, but not twice.
        is_trained[1:] &= is_trained[:-1] | (np.diff(events.session_of_row) > 0)
    firsts = np.flatnonzero(_is_first_interest(events))
    counts = np.bincount(events.session_of_row[firsts], minlength=len(events.starts))
    targets = firsts[np.cumsum(counts)[counts > 1] - 1]
    is_new = ~is_trained[targets]
    left_out = {"trained_on": int((~is_new).sum()), "without_history": int((counts < 2).sum())}
    targets, history, ranks, moved = targets[is_new], counts[counts > 1][is_new] - 1, {}, 0
    if len(targets):
        ranks = _market_ranks(model, events, targets, targets, keep_seen=False)
        searched = model.markets(events.up_to(targets, live.RECENT))
        found = _markets(model, events, targets)
        moved = int(((searched != found) & (searched != EVERYWHERE) & (found != EVERYWHERE)).sum())
    popularity = model.inventory.counts[model.inventory.encode(events)[targets]]
    bookings = _bookings(model, ranking, events, ~is_trained)
    return Report(k, ranks, history, popularity, moved, left_out, bookings)


def _markets(model: Model, events: Events, targets: np.ndarray) -> np.ndarray:
    """The one that each target's row names, or else its hotel's: a guest searches in a city."""
    named = model.markets(events.up_to(targets, 0))
    own = model.inventory.market_of[model.inventory.encode(events)[targets]]
    return np.where(named == EVERYWHERE, own, named)


def _is_first_interest(events: Events) -> np.ndarray:
    items = events.frame["item"].cat
    keys = events.session_of_row.astype(np.int64) * len(items.categories) + items.codes.to_numpy()
    return events.is_interest & ~pd.Index(np.where(events.is_interest, keys, -1)).duplicated()


def _market_ranks(
    model: Model, events: Events, moments: np.ndarray, targets: np.ndarray, keep_seen: bool
) -> dict[str, np.ndarray]:
    """The rank of the hotel at each of `targets`, from the events before its moment."""
    inventory, asked = model.inventory, events.up_to(moments, _LONGEST_HISTORY, targets)
    answers, seen = inventory.encode(events)[targets], inventory.interests(asked)
    markets = _markets(model, events, targets)
    scorers = {MODEL: model.scorer(model.profiles(asked))}
    scorers |= baselines(inventory, seen)
    ranks = {name: np.full(len(targets), metrics.MISS) for name in scorers}
    for name, scorer in scorers.items():
        for rows, hotels, scores in model.scores(scorer, markets, seen * (not keep_seen)):
            places = pd.Index(hotels).get_indexer(pd.Index(answers[rows]))
            ranks[name][rows] = metrics.ranks_among(scores, places)
    return ranks


def _bookings(
    model: Model, ranking: dict[str, np.ndarray], events: Events, usable: np.ndarray
) -> pd.DataFrame:
    """Airbnb's measure. At 0 clicks before, every event before the booking is known."""
    interests = np.flatnonzero(events.is_interest)
    booked = np.flatnonzero(((events.actions == Action.BOOKING) & usable)[interests])
    booked = booked[events.latest(interests[booked], live.MOMENTS)]
    booked, before = booked.repeat(_CLICKS_BEFORE), np.tile(np.arange(_CLICKS_BEFORE), len(booked))
    targets, moments = interests[booked], interests[np.maximum(booked - before, 0)]
    kept = (booked >= before) & (events.session_of_row[moments] == events.session_of_row[targets])
    targets, moments, before = targets[kept], moments[kept], before[kept]
    if not len(targets):
        ranks = {}
    elif len(events.select(targets).shown.rows):
        ranks = _list_ranks(model, ranking, events, moments, targets)
    else:
        ranks = _market_ranks(model, events, moments, targets, keep_seen=True)
    table = pd.DataFrame({"clicks_before": before} | ranks)
    return table[table.get(MODEL, before) != metrics.MISS]


def _list_ranks(
    model: Model,
    ranking: dict[str, np.ndarray],
    events: Events,
    moments: np.ndarray,
    targets: np.ndarray,
) -> dict[str, np.ndarray]:
    candidates = live.shown_at(model, events, targets)
    features = live.features(model, events.up_to(moments, live.RECENT, targets), candidates)
    scores = {
        MODEL: live.plain_scores(model, candidates, features),
        "popularity": model.inventory.counts[candidates.hotels],
        "order_shown": -candidates.positions,
    }
    if ranking:
        scores["ranker"] = ranker.scores(ranking, ranker.inputs(model, candidates, features))
    is_answer = candidates.hotels == model.inventory.encode(events)[targets][candidates.sessions]
    ranks = {name: np.full(len(targets), metrics.MISS) for name in scores}
    for name, own in scores.items():
        places = live.places_by(own, candidates.sessions)
        ranks[name][candidates.sessions[is_answer]] = places[is_answer]
    return ranks
