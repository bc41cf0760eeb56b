"""A hotel model's scores beside the baselines', as a table or as JSON."""

import dataclasses
from collections.abc import Mapping

import numpy as np
import pandas as pd

from jaxtrip.core.numerics.metrics import MISS, Scores, reciprocal, summarise
from jaxtrip.core.score_tables import MODEL, Json, format_left_out, format_scores, scores_as_json


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class HotelReport:
    """The scores of a hotel model beside the baselines. Printing it gives a table.

    Each session's target is its last new hotel, which is ranked among all those of its market.

    Attributes:
        k: The length of the lists.
        ranks: By name, each target's rank by "model" and by each baseline, with 0 for a miss.
        history: How many hotels came before each target.
        popularity: In how many training sessions each target is.
        moved: How many targets are in another market than `recommend` would have searched.
        left_out: How many sessions were not scored, by reason.
        bookings: The booked hotel's rank by each scorer, for each booking and `clicks_before`.

    Example:
        >>> unseen = hotels.HotelWorld(markets=2, hotels_per_market=24, sessions=99, seed=1)
        >>> print(hotel_model.evaluate(unseen.events))
        The last hotel of ... sessions, ranked in its own market
        ...
    """

    k: int
    ranks: Mapping[str, np.ndarray] = dataclasses.field(repr=False)
    history: np.ndarray = dataclasses.field(repr=False)
    popularity: np.ndarray = dataclasses.field(repr=False)
    moved: int
    left_out: Mapping[str, int]
    bookings: pd.DataFrame = dataclasses.field(repr=False)

    @property
    def scores(self) -> dict[str, Scores]:
        """The scores by name. Hit rate and NDCG are cut off at k, and MRR is not."""
        scores = {}
        for name, ranks in self.ranks.items():
            within_k = summarise(np.where(ranks <= self.k, ranks, MISS))
            scores[name] = dataclasses.replace(within_k, mrr=float(reciprocal(ranks).mean()))
        return scores

    @property
    def booked_ranks(self) -> pd.DataFrame:
        """By `clicks_before`, the number of bookings and each scorer's mean rank of their hotel."""
        groups = self.bookings.groupby("clicks_before")
        return groups.size().to_frame("bookings").join(groups.mean())

    def as_json(self) -> Json:
        """The figures that `--json` prints.

        Returns:
            `k`, the model's scores, `baselines`, `booked_rank`, `changed_market` and `left_out`.

        Example:
            >>> hotel_model.evaluate(hotel_world.events).as_json()["k"]
            10
        """
        baselines = self.scores
        of_model = baselines.pop(MODEL, None)
        return {
            "k": self.k,
            **scores_as_json(of_model),
            "baselines": {name: scores_as_json(scores) for name, scores in baselines.items()},
            "booked_rank": self.booked_ranks.reset_index().to_dict("records"),
            "changed_market": self.moved,
            "left_out": dict(self.left_out),
        }

    def __repr__(self) -> str:
        lines = self._last_hotel_lines() if self.ranks else ["Nothing is left to score."]
        if len(self.bookings):
            among = "the list shown" if "order_shown" in self.bookings else "its market"
            lines += ["", f"The booked hotel's mean rank in {among}, so many clicks before", ""]
            lines.append(self.booked_ranks.reset_index().round(2).to_string(index=False))
        return "\n".join(lines + format_left_out("Sessions", self.left_out))

    def _last_hotel_lines(self) -> list[str]:
        lines = [f"The last hotel of {len(self.history):,} sessions, ranked in its own market", ""]
        # The heading sets the column's width, so it is no shorter than a score.
        lines += format_scores(self.scores, f"hit@{self.k}".rjust(len("0.0000")), "MRR")
        if self.moved:
            lines.append(
                f"{self.moved:,} changed market for it, which `recommend` would need to be told."
            )
        return lines
