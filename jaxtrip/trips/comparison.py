"""Two runs, scored on the same targets."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.files import PathLike
from jaxtrip.core.numerics.metrics import MISS
from jaxtrip.core.numerics.paired import Difference, clear_sign, differences
from jaxtrip.core.progress import phase
from jaxtrip.core.ranked_lists import check_k
from jaxtrip.core.score_tables import MODEL, Json, as_html, format_left_out
from jaxtrip.data.io.tables import Source
from jaxtrip.trips.evaluation.report import TripReport, length_groups
from jaxtrip.trips.evaluation.scoring import out_of_fold
from jaxtrip.trips.evaluation.targets import TargetChoice
from jaxtrip.trips.recommender import Recommender
from jaxtrip.trips.workdir import Workdir

_Differences = Mapping[str, Difference]
_SEEN = ("trained_on", "chose_the_epoch")


@dataclasses.dataclass(frozen=True, repr=False)
class Comparison:
    """How far model B differs from model A. Printing it gives a table.

    Attributes:
        workdirs: Those of A and of B.
        k: The length of the lists.
        targets: How many both were scored on.
        overall: The `Difference` in "accuracy", "mrr" and "ndcg".
        by_length: The same, by the number of stays up to and including the one predicted.
        targets_by_length: How many each of those has.
        left_out: How many targets were not scored, by reason.

    Example:
        >>> jaxtrip.compare(model, "runs/mine").better is None
        True
    """

    workdirs: tuple[str, str]
    k: int
    targets: int
    overall: _Differences
    by_length: Mapping[str, _Differences]
    targets_by_length: Mapping[str, int]
    left_out: Mapping[str, int]

    @property
    def better(self) -> str | None:
        """Whichever is the more accurate by its interval, "a" or "b", or None if neither is."""
        return {1: "b", -1: "a"}.get(clear_sign(self.overall["accuracy"]))

    @property
    def verdict(self) -> str:
        """The same in a sentence."""
        (a, b), accuracy = self.workdirs, self.overall["accuracy"]
        outcomes = {"a": "is worse than", "b": "is better than", None: "cannot be told from"}
        return (
            f"B ({b}) {outcomes[self.better]} A ({a}): accuracy@{self.k} {accuracy.b:.4f} against "
            f"{accuracy.a:.4f}, on {self.targets:,} targets."
        )

    def as_json(self) -> Json:
        """The figures that `--json` prints.

        Returns:
            `workdirs`, `k`, `targets`, each measure's difference, all that again `by_length`,
            `left_out`, `better` and `verdict`.

        Example:
            >>> jaxtrip.compare(model, model).as_json()["accuracy"]["difference"]
            0.0
        """

        def group(targets: int, found: _Differences) -> Json:
            return {"targets": targets} | {name: row._asdict() for name, row in found.items()}

        return {
            "workdirs": list(self.workdirs),
            "k": self.k,
            **group(self.targets, self.overall),
            "by_length": {
                n: group(self.targets_by_length[n], d) for n, d in self.by_length.items()
            },
            "left_out": dict(self.left_out),
            "better": self.better,
            "verdict": self.verdict,
        }

    def __repr__(self) -> str:
        table = self._table().to_string(float_format="{:.4f}".format)
        return "\n".join([table, *format_left_out("Targets", self.left_out), "", self.verdict])

    def _repr_html_(self) -> str:
        return as_html(self.verdict, self._table(), *format_left_out("Targets", self.left_out))

    def _table(self) -> pd.DataFrame:
        def row(targets: int, found: Difference) -> dict[str, object]:
            interval = "{:+.4f} to {:+.4f}".format(*found.interval) if found.interval else "too few"
            change = {"B - A": f"{found.difference:+.4f}", "95% interval": interval}
            return {"targets": targets, "A": found.a, "B": found.b, **change}

        rows = {f"{name}@{self.k}": row(self.targets, d) for name, d in self.overall.items()}
        for length, found in self.by_length.items():
            rows[f"accuracy, length {length}"] = row(
                self.targets_by_length[length], found["accuracy"]
            )
        return pd.DataFrame.from_dict(rows, orient="index")


@phase("comparing")
def compare(
    a: Recommender | PathLike,
    b: Recommender | PathLike,
    data: Source | None = None,
    truth: Source | None = None,
    k: int | None = None,
    targets: TargetChoice = "final",
) -> Comparison:
    """Gives paired differences between two runs. Runs without the same targets are refused.

    Args:
        a: A model or its workdir, such as last week's.
        b: The one to set against it.
        data: The trips to score, as for `evaluate`. A target that either run has seen is left out
            for both. Without it, their out-of-fold predictions are compared.
        truth: As for `evaluate`.
        k: The length of the lists. By default, the shorter that either was validated with.
        targets: As for `evaluate`.

    Returns:
        A comparison to print.

    Example:
        >>> print(jaxtrip.compare("runs/mine", model, world.test, world.truth).verdict)
        B (runs/mine) cannot be told from A (runs/mine): accuracy@4 ...
    """
    runs = [run.workdir if isinstance(run, Recommender) else Workdir.open(run) for run in (a, b)]
    paths = [m.paths if isinstance(m, Recommender) else [Path(m)] for m in (a, b)]
    names = " + ".join(map(str, paths[0])), " + ".join(map(str, paths[1]))
    stored_k = min(run.config.k for run in runs)
    k = stored_k if k is None else check_k(k)
    if data is None:
        if truth is not None or targets != "final" or k > stored_k:
            raise JaxtripError(f"truth, targets and a k above {stored_k} need --data")
        if max(map(len, paths)) > 1:
            raise JaxtripError("a model of several runs has no out-of-fold scores: give --data")
        reports = [out_of_fold(run) for run in runs]
    else:
        models = (run if isinstance(run, Recommender) else Recommender(run) for run in (a, b))
        reports = [m.evaluator.evaluate(data, truth, k, targets, only_model=True) for m in models]
    pairs, left_out = _paired(names, reports[0], reports[1], is_out_of_fold=data is None)
    of_a, of_b = (np.where(pairs[name] <= k, pairs[name], MISS) for name in ("a", "b"))
    trips, groups = pairs["trip"].to_numpy(), length_groups(pairs)
    overall = differences(of_a, of_b, trips)
    by_length = {label: differences(of_a[g], of_b[g], trips[g]) for label, g in groups.items()}
    sizes = {label: int(rows.sum()) for label, rows in groups.items()}
    return Comparison(names, k, len(pairs), overall, by_length, sizes, left_out)


def _paired(
    names: tuple[str, str], a: TripReport, b: TripReport, is_out_of_fold: bool
) -> tuple[pd.DataFrame, dict[str, int]]:
    """The targets of both, with the ranks `a` and `b`, and how many others there are."""
    for name, report in zip(names, (a, b), strict=True):
        if not len(report.targets):
            reasons = "".join(format_left_out("Targets", report.left_out))
            raise JaxtripError(
                f"no target is left for {name}: give trips that neither saw. {reasons}"
            )
    pairs = a.targets.assign(a=a.ranks[MODEL]).merge(b.targets.assign(b=b.ranks[MODEL]))
    counts = len(a.targets), len(b.targets)
    totals = [len(report.targets) + _seen(report) for report in (a, b)]
    # Each may lack only what it was trained on. Otherwise they cut the table into other trips.
    is_same = totals[0] == totals[1] and len(pairs) >= max(sum(counts) - totals[0], 1)
    if not is_same:
        remedy = (
            "Give --data with trips that neither saw, or train the same folds of the same data "
            "with the same seed"
            if is_out_of_fold
            else "Give trips that neither saw, which both read by the same columns and --gap"
        )
        raise JaxtripError(
            f"these runs were not scored on the same targets: {names[0]} has {counts[0]:,}, "
            f"{names[1]} has {counts[1]:,}, and {len(pairs):,} are of both. {remedy}"
        )
    others = {why: count for why, count in a.left_out.items() if why not in _SEEN}
    return pairs, others | {"seen_by_either_run": totals[0] - len(pairs)}


def _seen(report: TripReport) -> int:
    return sum(report.left_out.get(why, 0) for why in _SEEN)
