"""The sections of a report on hotel models."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from jaxtrip.core.numerics.metrics import MISS, reciprocal
from jaxtrip.core.score_tables import MODEL, format_left_out, format_period
from jaxtrip.data.io.tables import Source
from jaxtrip.hotels import demo
from jaxtrip.hotels.config import DEFAULT_K
from jaxtrip.hotels.evaluation.report import HotelReport
from jaxtrip.hotels.recommender import HotelRecommender
from jaxtrip.reporting import figures
from jaxtrip.reporting.figures import Plot, banded

_MEASURE = f"hit@{DEFAULT_K}"
_SAMPLED_SESSIONS = 2000
_EXAMPLE_SESSIONS = 8
_HOTELS_PER_EXAMPLE = 4
_HISTORY_BANDS = [1, 2, 3, 5, 10]
_POPULARITY_BANDS = [0, 1, 3, 10, 30, 100]


def sections(
    runs: Mapping[str, HotelRecommender], events: Source | None, names: Mapping[str, str]
) -> dict[str, list[Plot]]:
    """The plots under each heading.

    Args:
        runs: The models, by title.
        events: Sessions to score them on. By default, those that a demo held out.
        names: What to call the hotels, by id.
    """
    curves = {title: [model.fitted.curve] for title, model in runs.items()}
    sessions = {title: _training_sessions(model) for title, model in runs.items()}
    lists = {title: model.recommend(sessions[title]) for title, model in runs.items()}
    entries = {title: table["item_id"] for title, table in lists.items()}
    entries["the sessions' own hotels"] = next(iter(sessions.values()))["item_id"]
    hotel_count = max(len(model.hotels()) for model in runs.values())
    facts = pd.DataFrame(_facts(title, model) for title, model in runs.items())
    return {
        "Runs": [Plot("Scores are not probabilities, so there is no calibration.", table=facts)],
        **_score_sections(runs, events),
        "Learning curves and coverage": [
            figures.curves("Training loss. Methods differ in what they measure.", "loss", curves),
            figures.coverage(
                "Catalogue coverage: how widely the lists for training sessions spread.",
                entries,
                hotel_count,
            ),
        ],
        "Map of the embeddings": [_map(title, model) for title, model in runs.items()],
        "Example sessions": [
            _examples(title, sessions[title], lists[title], names) for title in runs
        ],
    }


def _score_sections(
    runs: Mapping[str, HotelRecommender], events: Source | None
) -> dict[str, list[Plot]]:
    if events is None:
        events = next(filter(None, map(_demo_sessions, runs.values())), None)
    reports = {}
    if events is not None:
        reports = {title: model.evaluate(events) for title, model in runs.items()}
    if not reports or not all(report.ranks for report in reports.values()):
        advice = Plot("For scores, give sessions that the fit has not seen with --events.")
        return {"Beside the baselines": [advice]}

    first = next(iter(reports.values()))
    baselines = {f"{name} (baseline)": r for name, r in first.ranks.items() if name != MODEL}
    uncut = {title: report.ranks[MODEL] for title, report in reports.items()} | baselines
    ranks = {name: np.where(r <= DEFAULT_K, r, MISS) for name, r in uncut.items()}
    mrr = {name: reciprocal(r).mean() for name, r in uncut.items()}
    best_baseline = max(baselines, key=lambda name: np.count_nonzero(ranks[name]))

    def by_band(
        caption: str, values: Callable[[HotelReport], np.ndarray], bands: list[int]
    ) -> Plot:
        groups = {
            name: (banded(values(report), bands), ranks[name])
            for name, report in (reports | {best_baseline: first}).items()
        }
        return figures.by_group(caption, _MEASURE, groups)

    return {
        "Beside the baselines": [
            figures.intervals(
                "Each session's last hotel as `recommend` ranks it, with 95% intervals.",
                _MEASURE,
                ranks,
                len(runs),
            ),
            Plot("Baselines are the first run's.", table=figures.score_table(_MEASURE, ranks, mrr)),
            *(Plot(line) for line in _caveats(first) if line),
        ],
        "Where it is right": [
            by_band("By the hotels clicked before.", lambda report: report.history, _HISTORY_BANDS),
            by_band(
                "By popularity: the right hotel's training sessions.",
                lambda report: report.popularity,
                _POPULARITY_BANDS,
            ),
            *(plot for title, report in reports.items() for plot in _booked(title, report)),
        ],
    }


def _caveats(report: HotelReport) -> list[str]:
    lines = format_left_out("Sessions", report.left_out)
    lines += format_period(report.not_after_training, len(report.history))
    if report.moved:
        told = report.known_market_scores[MODEL].accuracy
        lines.append(
            f"{report.moved:,} sessions changed market for their last hotel. Told that market, "
            f"the first run has {_MEASURE} {told:.3f}."
        )
    return lines


def _booked(title: str, report: HotelReport) -> list[Plot]:
    if not len(report.bookings):
        return []
    ranks, mrr = report.booked_ranks.reset_index(), report.booked_mrr.reset_index()
    return [
        Plot(f"{title}: the booked hotel's mean rank.", table=ranks.round(2)),
        Plot(f"{title}: its MRR at the booking.", table=mrr.round(3)),
    ]


def _demo_sessions(model: HotelRecommender) -> Path | None:
    """The file of held-out sessions, if the model is a demo's."""
    if model.workdir is None:
        return None
    file = demo.held_out(model.workdir)
    return file if file.exists() else None


def _training_sessions(model: HotelRecommender) -> pd.DataFrame:
    """A sample of them, as events. A workdir does not keep their order, so any will do."""
    inventory = model.fitted.model.inventory
    rows = np.random.default_rng(0).permutation(inventory.sessions.shape[0])[:_SAMPLED_SESSIONS]
    sessions, hotels = inventory.sessions[rows].nonzero()
    return pd.DataFrame(
        {"session_id": sessions, "step": hotels, "item_id": inventory.hotels.decode(hotels)}
    )


def _facts(title: str, model: HotelRecommender) -> dict[str, str]:
    data = f"{model.fitted.model.inventory.sessions.shape[0]:,} sessions"
    if _demo_sessions(model):
        data += " (generated)"
    origins = model.hotels()["origin"].value_counts()
    return {
        "run": title,
        "method": model.config.name,
        "data": data,
        "vectors": ", ".join(f"{count:,} {origin}" for origin, count in origins.items()),
        "settings": ", ".join(f"{name}={value}" for name, value in asdict(model.config).items()),
    }


def _map(title: str, model: HotelRecommender) -> Plot:
    mapped = model.hotels().query("origin != 'none'").nlargest(figures.MAPPED, "sessions")
    caption = f"{title}: t-SNE of the {len(mapped):,} most clicked, coloured by market."
    vectors = model.vectors().loc[mapped["item_id"]].to_numpy()
    return figures.embedding_map(caption, vectors, mapped["market"])


def _examples(
    title: str, sessions: pd.DataFrame, lists: pd.DataFrame, names: Mapping[str, str]
) -> Plot:
    def first_names(ids: pd.Series) -> str:
        return ", ".join(names.get(item, item) for item in ids[:_HOTELS_PER_EXAMPLE])

    def by_session(table: pd.DataFrame) -> pd.Series:
        return table.dropna(subset="item_id").groupby("session_id")["item_id"].agg(first_names)

    table = pd.DataFrame({"clicked": by_session(sessions), "recommended": by_session(lists)})
    caption = f"{title}: training sessions, drawn at random."
    return Plot(caption, table=table[:_EXAMPLE_SESSIONS].fillna(""))
