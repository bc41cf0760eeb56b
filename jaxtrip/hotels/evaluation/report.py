"""A hotel model's scores beside the baselines', as a table or as JSON."""

import dataclasses
from collections.abc import Mapping

import numpy as np
import pandas as pd

from jaxtrip.core.numerics.metrics import MISS, Scores, reciprocal, summarise
from jaxtrip.core.score_tables import (
    MODEL,
    Json,
    as_html,
    format_left_out,
    format_period,
    format_scores,
    scores_as_frame,
    scores_as_json,
)

ORDER_SHOWN, LAST_CLICKED = "order_shown", "last_clicked"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class HotelReport:
    """The scores of a hotel model beside the baselines. Printing it gives a table.

    Each session's target is its last new hotel. It is ranked as `recommend` ranks it from the
    events before, which may be in another market.

    Attributes:
        k: The length of the lists.
        ranks: By name, each target's rank by "model" and by each baseline, with 0 for a miss.
        known_market_ranks: The same when the target's market is given.
        rows: Each target's row in the table of events, from 0.
        history: How many hotels came before each target.
        popularity: In how many training sessions each target is.
        moved: How many targets are in another market than `recommend` searches.
        left_out: How many sessions were not scored, by reason.
        bookings: The booked hotel's rank by each scorer, for each booking and `clicks_before`.
        is_new_booking: For each of those, whether the hotel had not yet been clicked.
        unranked_bookings: How many are left out, of hotels that are unknown or were not shown.
        not_after_training: How many targets are no later than the last training event.
        unknown: By column, how many values of the events the model does not know.

    Example:
        >>> unseen = hotels.HotelWorld(markets=2, hotels_per_market=24, sessions=99, seed=1)
        >>> print(hotel_model.evaluate(unseen.events))
        The last hotel of ... sessions, as `recommend` ranks it from the events before
        ...
    """

    k: int
    ranks: Mapping[str, np.ndarray]
    known_market_ranks: Mapping[str, np.ndarray]
    rows: np.ndarray
    history: np.ndarray
    popularity: np.ndarray
    moved: int
    left_out: Mapping[str, int]
    bookings: pd.DataFrame
    is_new_booking: np.ndarray
    unranked_bookings: int
    not_after_training: int
    unknown: Mapping[str, int] = dataclasses.field(default_factory=dict)

    @property
    def scores(self) -> dict[str, Scores]:
        """The scores by name. Hit rate and NDCG are cut off at k, and MRR is not."""
        return _summarised(self.ranks, self.k)

    @property
    def known_market_scores(self) -> dict[str, Scores]:
        """Like `scores`, when the target's market is given, as by a search."""
        return _summarised(self.known_market_ranks, self.k)

    @property
    def booked_ranks(self) -> pd.DataFrame:
        """By `clicks_before`, the number of bookings and each scorer's mean rank of their hotel."""
        groups = self.bookings.groupby("clicks_before")
        return groups.size().to_frame("bookings").join(groups.mean())

    @property
    def booked_mrr(self) -> pd.DataFrame:
        """Each scorer's MRR just before the booking: of "all", and of those "not_yet_clicked"."""
        is_last = self.bookings["clicks_before"].to_numpy() == 0
        groups = {"all": is_last, "not_yet_clicked": is_last & self.is_new_booking}
        scores = 1 / self.bookings.drop(columns="clicks_before")
        rows = {
            name: {"bookings": int(chosen.sum()), **scores[chosen].mean()}
            for name, chosen in groups.items()
            if chosen.any()
        }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("hotels")

    def as_json(self) -> Json:
        """The figures that `--json` prints.

        Returns:
            `k`, the model's scores and the `baselines`, both again under `known_market`,
            `changed_market`, `booked_rank`, `booked_mrr`, `unranked_bookings`, `left_out`,
            `unknown` and `not_after_training`.

        Example:
            >>> hotel_model.evaluate(hotel_world.events).as_json()["k"]
            10
        """
        return {
            "k": self.k,
            **_group_as_json(self.scores),
            "known_market": _group_as_json(self.known_market_scores),
            "changed_market": self.moved,
            "booked_rank": self.booked_ranks.reset_index().to_dict("records"),
            "booked_mrr": self.booked_mrr.to_dict("index"),
            "unranked_bookings": self.unranked_bookings,
            "left_out": dict(self.left_out),
            "unknown": dict(self.unknown),
            "not_after_training": self.not_after_training,
        }

    def __repr__(self) -> str:
        lines = self._last_hotel_lines() if self.ranks else ["Nothing is left to score."]
        if len(self.bookings):
            lines += self._booking_lines()
        return "\n".join(lines + self._closing_lines())

    def _repr_html_(self) -> str:
        title = f"The last hotel of {len(self.history):,} sessions; lists of {self.k}"
        parts: list[str | pd.DataFrame] = [title, scores_as_frame(self.scores)]
        if self.moved:
            parts += ["Within its known market", scores_as_frame(self.known_market_scores)]
        if len(self.bookings):
            parts += ["The booked hotel's mean rank", self.booked_ranks, "Its MRR", self.booked_mrr]
        return as_html(*parts, *self._closing_lines())

    def _closing_lines(self) -> list[str]:
        lines = format_left_out("Sessions", self.left_out)
        lines += format_left_out(
            "Bookings", {"of hotels unknown or not shown": self.unranked_bookings}
        )
        return lines + format_period(self.not_after_training, len(self.history))

    def _last_hotel_lines(self) -> list[str]:
        # The heading sets the column's width, so it is no shorter than a score.
        headings = f"hit@{self.k}".rjust(len("0.0000")), "MRR"
        sessions = f"{len(self.history):,} sessions"
        lines = [
            f"The last hotel of {sessions}, as `recommend` ranks it from the events before",
            "",
        ]
        lines += format_scores(self.scores, *headings)
        if self.moved:
            lines += ["", f"Within its known market: {self.moved:,} changed market for it", ""]
            lines += format_scores(self.known_market_scores, *headings)
        return lines

    def _booking_lines(self) -> list[str]:
        among = "the list shown" if ORDER_SHOWN in self.bookings else "its known market"
        return [
            *("", f"The booked hotel's mean rank in {among}, so many clicks before", ""),
            self.booked_ranks.reset_index().round(2).to_string(index=False),
            *("", "Its MRR at the booking", ""),
            self.booked_mrr.reset_index().round(3).to_string(index=False),
        ]


def _summarised(ranks: Mapping[str, np.ndarray], k: int) -> dict[str, Scores]:
    scores = {}
    for name, found in ranks.items():
        within_k = summarise(np.where(found <= k, found, MISS))
        scores[name] = dataclasses.replace(within_k, mrr=float(reciprocal(found).mean()))
    return scores


def _group_as_json(scores: Mapping[str, Scores]) -> Json:
    baselines = {name: scores_as_json(row) for name, row in scores.items() if name != MODEL}
    return {**scores_as_json(scores.get(MODEL)), "baselines": baselines}
