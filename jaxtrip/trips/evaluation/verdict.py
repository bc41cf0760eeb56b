"""One sentence on whether a model was worth training."""

import numpy as np

from jaxtrip.core.numerics.metrics import MISS, paired_change
from jaxtrip.core.score_tables import MODEL
from jaxtrip.trips.config import nearest_preset
from jaxtrip.trips.evaluation.report import LIVE, TripReport
from jaxtrip.trips.workdir import Workdir

_FEW_TARGETS, _MANY_TARGETS = 20, 1000


def verdict(report: TripReport, run: Workdir) -> str:
    """Sets the model against the best baseline, on the same targets."""
    hits = {name: ranks != MISS for name, ranks in report.ranks.items() if name != LIVE}
    ours = hits.pop(MODEL)
    best = max(hits, key=lambda name: np.count_nonzero(hits[name]))
    change, margin = paired_change(ours, hits[best])
    figures = (
        f"the best baseline, {best}: accuracy@{report.k} {ours.mean():.3f} against "
        f"{hits[best].mean():.3f}, a paired difference of {change:+.3f} ± {margin:.3f}"
    )
    if len(ours) < _FEW_TARGETS:
        return (
            f"The model cannot be told from the best baseline, {best}, on only {len(ours)} "
            f"held-out trips; try {advice(run, len(ours), is_close=True)}."
        )
    if change > margin:
        return f"The model beats {figures}."
    outcome = "loses to" if change < -margin else "does not clearly beat"
    return f"The model {outcome} {figures}; try {advice(run, len(ours), change >= -margin)}."


def advice(run: Workdir, targets: int, is_close: bool) -> str:
    """What to try if the model does not beat the best baseline."""
    if nearest_preset(run.config) != "best":
        return "--preset=best"
    has_more_folds = run.config.split == "folds" and len(run.finished_folds()) == 1
    if is_close and targets < _MANY_TARGETS and has_more_folds:
        return "--fold=all, which scores ten times as many trips"
    wanted = {"--user_column": not run.schema.user, "--places": not run.data.places}
    options = [flag for flag, is_lacking in wanted.items() if is_lacking]
    return f"{', '.join([*options, 'more trips'])}, or else the baseline itself"
