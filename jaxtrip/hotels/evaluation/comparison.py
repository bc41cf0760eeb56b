"""Several methods and the baselines, scored on the same targets."""

import dataclasses
from collections.abc import Mapping

import numpy as np
import pandas as pd

from jaxtrip.core.numerics.metrics import MISS, summarise
from jaxtrip.core.numerics.paired import Difference, clear_sign, differences
from jaxtrip.core.score_tables import Json, as_html, format_left_out


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class MethodComparison:
    """What `hotels.compare` has found. Printing it gives a table.

    Attributes:
        k: The length of the lists.
        split: Which events were held back.
        ranks: By method and by baseline, each target's rank, with 0 for a miss.
        seconds: By method, how long its fit took.
        skipped: By method, why it was not fitted.
        left_out: How many users or sessions were not scored, by reason.

    Example:
        >>> print(hotels.compare(hotel_world.clicks, methods=["als"]))
        The last new hotel of ...
    """

    k: int
    split: str
    ranks: Mapping[str, np.ndarray]
    seconds: Mapping[str, float]
    skipped: Mapping[str, str]
    left_out: Mapping[str, int]

    @property
    def best_method(self) -> str:
        """By hit rate."""
        return next(name for name in self._in_order() if name in self.seconds)

    @property
    def best_baseline(self) -> str:
        """Likewise. Every difference is from this one."""
        return next(name for name in self._in_order() if name not in self.seconds)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each method and baseline, best first. Both measures are cut off at k."""
        rows, baseline = {}, self.best_baseline
        for name in self._in_order():
            found = self._differences(name, baseline)
            hits, (low, high) = found["accuracy"], found["accuracy"].interval or (np.nan, np.nan)
            rows[name] = {"hit_rate": hits.b, "difference": hits.difference, "low": low}
            rows[name] |= {"high": high, "mrr": found["mrr"].b}
        table = pd.DataFrame.from_dict(rows, orient="index")
        return table.assign(seconds=pd.Series(self.seconds, dtype=float))

    @property
    def verdict(self) -> str:
        """Whether the best method beats the best baseline, in a sentence."""
        method, baseline = self.best_method, self.best_baseline
        found = self._differences(method, baseline)["accuracy"]
        if found.interval is None:
            return "There are too few targets to choose a method."
        outcome = {1: "beats", -1: "loses to", 0: "cannot be told from"}[clear_sign(found)]
        return f"The best method, --method={method}, {outcome} the best baseline, {baseline}."

    def as_json(self) -> Json:
        """The figures that `--json` prints.

        Returns:
            `k`, `split`, `targets`, the rows of the `methods` and of the `baselines`,
            `best_method`, `best_baseline`, `verdict`, `skipped` and `left_out`.

        Example:
            >>> hotels.compare(hotel_world.clicks, methods=["als"]).as_json()["best_method"]
            'als'
        """
        table = self.table
        rows = table.astype(object).where(table.notna(), None).to_dict("index")
        named = ("k", "split", "best_method", "best_baseline", "verdict", "skipped", "left_out")
        return {name: getattr(self, name) for name in named} | {
            "targets": len(self.ranks[self.best_method]),
            "methods": {name: row for name, row in rows.items() if name in self.seconds},
            "baselines": {name: row for name, row in rows.items() if name not in self.seconds},
        }

    def __repr__(self) -> str:
        table = self._shown().to_string(na_rep="", float_format="{:.4f}".format)
        return "\n".join([self._title(), "", table, *self._closing_lines()])

    def _repr_html_(self) -> str:
        return as_html(self._title(), self._shown(), *self._closing_lines())

    def _title(self) -> str:
        return f"The last new hotel of {len(self.ranks[self.best_method]):,} {self.split}"

    def _shown(self) -> pd.DataFrame:
        table = self.table
        pairs = zip(table["low"], table["high"], strict=True)
        shown = {
            f"hit@{self.k}": table["hit_rate"],
            f"against {self.best_baseline}": table["difference"].map("{:+.4f}".format),
            "95% interval": [
                "too few" if np.isnan(a) else f"{a:+.4f} to {b:+.4f}" for a, b in pairs
            ],
            f"MRR@{self.k}": table["mrr"],
            "seconds": table["seconds"].map("{:.1f}".format, na_action="ignore"),
        }
        return pd.DataFrame(shown)

    def _closing_lines(self) -> list[str]:
        skipped = [f"{name} was not fitted: {why}" for name, why in self.skipped.items()]
        left_out = format_left_out("Others", self.left_out)
        return [*left_out, *([""] if skipped else []), *skipped, "", self.verdict]

    def _within_k(self, name: str) -> np.ndarray:
        return np.where(self.ranks[name] <= self.k, self.ranks[name], MISS)

    def _in_order(self) -> list[str]:
        scores = {name: summarise(self._within_k(name)) for name in self.ranks}
        return sorted(scores, key=lambda name: (-scores[name].accuracy, -scores[name].mrr))

    def _differences(self, name: str, baseline: str) -> dict[str, Difference]:
        ranks = self._within_k(baseline), self._within_k(name)
        return differences(*ranks, np.arange(len(ranks[0])))
