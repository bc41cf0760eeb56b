"""Scores a hotel model: on a file of events or, without one, on the latest tenth of its own."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.numerics.hashing import hash_rows
from jaxtrip.core.progress import log, warnings_only
from jaxtrip.core.score_tables import MODEL, format_period
from jaxtrip.data.events import Events
from jaxtrip.data.io.tables import Source
from jaxtrip.hotels.answering.sessions import read_sessions
from jaxtrip.hotels.config import DEFAULT_K
from jaxtrip.hotels.evaluation.baselines import Baselines
from jaxtrip.hotels.evaluation.report import HotelReport
from jaxtrip.hotels.evaluation.scores import evaluate, recommended_ranks
from jaxtrip.hotels.holding_back import HeldBack
from jaxtrip.hotels.inference.hotel_model import HotelModel
from jaxtrip.hotels.methods.types.fit import TypesState
from jaxtrip.hotels.training_log import keeps_order, training_log
from jaxtrip.hotels.workdir import FittedRun

_REASONS = {
    "trained_on": "that it was fitted to",
    "without_history": "with fewer than two different choices",
    "before_the_test": "whose last new choice was not held back",
}


@dataclasses.dataclass(frozen=True, eq=False)
class Trial:
    """A model, and how it did on some targets."""

    model: HotelModel
    events: Events
    targets: np.ndarray
    """Their rows among the events."""
    history: np.ndarray
    ranks: Mapping[str, np.ndarray]
    sample: str
    notes: Sequence[str]
    caveats: Sequence[str]
    report: HotelReport | None = None
    """If the targets are of a file."""

    @property
    def keys(self) -> pd.Index:
        """They tell whether two trials had the same targets."""
        frame = self.events.frame.iloc[self.targets].filter(["session", "item", "time"])
        return pd.Index(hash_rows(frame.assign(history=self.history)))


def on_file(fitted: FittedRun, source: Source) -> Trial | str:
    """As `evaluate` scores it, or else why there are no scores."""
    events, _ = read_sessions(fitted, source)
    report = evaluate(fitted.model, fitted.ranker, events, DEFAULT_K, fitted.trained_on)
    left_out = _left_out("sessions", report.left_out)
    if not report.ranks:
        return f"nothing is left of the events given. {left_out}"
    notes = [
        "The targets are the last new choices of the sessions given, as `recommend` ranks them.",
        left_out,
        *format_period(report.not_after_training, len(report.history)),
    ]
    if report.moved:
        notes.append(
            f"{report.moved:,} sessions changed market for their last hotel. Told that market, "
            f"the model has hit@{DEFAULT_K} {report.known_market_scores[MODEL].accuracy:.3f}."
        )
    rows, sample = events.frame.index.get_indexer(pd.Index(report.rows)), "unseen sessions"
    history, ranks = report.history, report.ranks
    return Trial(fitted.model, events, rows, history, ranks, sample, notes, [], report)


def on_own_events(fitted: FittedRun) -> Trial | str:
    """As `compare` scores its method, or else why there are no scores."""
    config, state = fitted.model.config, fitted.model.embedding.state
    remedy = "Give sessions of clicks that it has not seen with --events."
    if config.name == "concepts":
        return f"it learns from reviews, which have no next hotel to predict. {remedy}"
    log.info("fitting %s again with a tenth of its events held back, to score it", config.name)
    rules = state.rules.toml if isinstance(state, TypesState) else None
    try:
        with warnings_only():
            split = HeldBack(*training_log(fitted))
            model, events = split.fit(config, fitted.catalog, rules)
    except JaxtripError as error:
        return f"it cannot be fitted again from what its workdir keeps: {error}. {remedy}"
    rows = split.targets_in(events)
    ranks = recommended_ranks(model, Baselines(model), events, rows)
    notes = [_method(fitted, split), _left_out(split.noun, split.targets.left_out)]
    caveats = ["This is the score of a second fit, which had not seen them."]
    if lost := state.known_values().keys() - model.embedding.state.known_values().keys():
        caveats.append(f"It lacked {', '.join(sorted(lost))}, which a workdir does not keep.")
    sample = f"held-out {split.noun}"
    return Trial(model, events, rows, split.targets.history, ranks, sample, notes, caveats)


def _method(fitted: FittedRun, split: HeldBack) -> str:
    if split.moment is not None:
        held = f"the latest tenth of its events, which are after {split.moment}"
    elif keeps_order(fitted):
        held = f"the last choices of a random tenth of its {split.noun}, since it has no times"
    else:
        held = "a random hotel of a tenth of its sessions, since a run of 0.1.0 keeps no order"
    return (
        f"The run has seen all its events. So its method and settings were fitted afresh, with no "
        f"model to start from or align to, and without {held}. The targets are the last new "
        f"choices of the {split.noun} there."
    )


def _left_out(noun: str, counts: Mapping[str, int]) -> str:
    reasons = [f"{count:,} {noun} {_REASONS[why]}" for why, count in counts.items() if count]
    return f"Left out: {', and '.join(reasons)}." if reasons else ""
