"""The sections of a report on hotel models."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from jaxtrip.core.metrics import reciprocal
from jaxtrip.data.tables import Source
from jaxtrip.hotels import demo
from jaxtrip.hotels.config import K
from jaxtrip.hotels.evaluation import MODEL
from jaxtrip.hotels.recommender import HotelRecommender
from jaxtrip.reporting import figures
from jaxtrip.reporting.figures import Plot, banded

_MEASURE = f"hit@{K}"
_SESSIONS, _EXAMPLES, _SHOWN = 2000, 8, 4


def sections(
    runs: Mapping[str, HotelRecommender], events: Source | None, names: Mapping[str, str]
) -> dict[str, list[Plot]]:
    losses = {
        name: [
            pd.DataFrame(
                {"epoch": np.arange(len(own.fitted.losses)) + 1, "loss": own.fitted.losses}
            )
        ]
        for name, own in runs.items()
    }
    asked = {name: _training_sessions(own) for name, own in runs.items()}
    found = {name: own.recommend(asked[name]) for name, own in runs.items()}
    entries = {name: own["item_id"] for name, own in found.items()}
    entries["the sessions' own hotels"] = next(iter(asked.values()))["item_id"]
    catalogue = max(len(own.hotels()) for own in runs.values())
    return {
        "Runs": [
            Plot("Scores are not probabilities, so there is no calibration.", table=_facts(runs))
        ],
        **_scores(runs, events),
        "Learning curves and coverage": [
            figures.curves("Training loss. Methods differ in what they measure.", "loss", losses),
            figures.coverage(
                "Catalogue coverage: how widely the lists for training sessions spread.",
                entries,
                catalogue,
            ),
        ],
        "Map of the embeddings": [_map(name, own) for name, own in runs.items()],
        "Example sessions": [_examples(name, asked[name], found[name], names) for name in runs],
    }


def _scores(runs: Mapping[str, HotelRecommender], events: Source | None) -> dict[str, list[Plot]]:
    if events is None:
        events = next(filter(None, map(_demo_sessions, runs.values())), None)
    reports = {} if events is None else {name: own.evaluate(events) for name, own in runs.items()}
    if not reports or not all(own.ranks for own in reports.values()):
        return {
            "Beside the baselines": [
                Plot("For scores, give sessions that the fit has not seen with --events.")
            ]
        }
    first = next(iter(reports.values()))
    whole = {name: own.ranks[MODEL] for name, own in reports.items()}
    whole |= {f"{name} (baseline)": own for name, own in first.ranks.items() if name != MODEL}
    ranks = {name: own * (own <= K) for name, own in whole.items()}
    mrr = {name: reciprocal(own).mean() for name, own in whole.items()}
    best = max(list(ranks)[len(runs) :], key=lambda name: np.count_nonzero(ranks[name]))

    def by(caption: str, attribute: str, firsts: list[int]) -> Plot:
        groups = {
            name: (banded(getattr(own, attribute), firsts), ranks[name])
            for name, own in (reports | {best: first}).items()
        }
        return figures.by_group(caption, _MEASURE, groups)

    booked = [
        Plot(
            f"{name}: the booked hotel's mean rank.", table=own.booked_ranks.reset_index().round(2)
        )
        for name, own in reports.items()
        if len(own.bookings)
    ]
    return {
        "Beside the baselines": [
            figures.intervals(
                "Each session's last hotel within its market, with 95% intervals.",
                _MEASURE,
                ranks,
                len(runs),
            ),
            Plot("Baselines are the first run's.", table=figures.score_table(_MEASURE, ranks, mrr)),
        ],
        "Where it is right": [
            by("By the hotels clicked before.", "history", [1, 2, 3, 5, 10]),
            by(
                "By popularity: the right hotel's training sessions.",
                "popularity",
                [0, 1, 3, 10, 30, 100],
            ),
            *booked,
        ],
    }


def _demo_sessions(model: HotelRecommender) -> Path | None:
    file = model.workdir and demo.held_out(model.workdir)
    return file if file and file.exists() else None


def _training_sessions(model: HotelRecommender) -> pd.DataFrame:
    inventory = model.fitted.model.inventory
    rows = np.random.default_rng(0).permutation(inventory.sessions.shape[0])[:_SESSIONS]
    sessions, hotels = inventory.sessions[rows].nonzero()
    return pd.DataFrame(
        {"session_id": sessions, "step": hotels, "item_id": inventory.hotels.decode(hotels)}
    )


def _facts(runs: Mapping[str, HotelRecommender]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "run": name,
            "method": own.config.name,
            "data": f"{own.fitted.model.inventory.sessions.shape[0]:,} sessions"
            + " (generated)" * bool(_demo_sessions(own)),
            "vectors": ", ".join(
                f"{n:,} {origin}" for origin, n in own.hotels()["origin"].value_counts().items()
            ),
            "settings": ", ".join(f"{n}={value}" for n, value in vars(own.config).items()),
        }
        for name, own in runs.items()
    )


def _map(name: str, model: HotelRecommender) -> Plot:
    known = model.hotels().query("origin != 'none'").nlargest(figures.MAPPED, "sessions")
    caption = f"{name}: t-SNE of the {len(known):,} most clicked, coloured by market."
    return figures.embedding_map(
        caption, model.vectors().loc[known["item_id"]].to_numpy(), known["market"]
    )


def _examples(
    name: str, asked: pd.DataFrame, found: pd.DataFrame, names: Mapping[str, str]
) -> Plot:
    def spelled(table: pd.DataFrame) -> pd.Series:
        lists = table.dropna(subset="item_id").groupby("session_id")["item_id"]
        return lists.agg(lambda own: ", ".join(names.get(item, item) for item in own[:_SHOWN]))

    table = pd.DataFrame({"clicked": spelled(asked), "recommended": spelled(found)})
    return Plot(f"{name}: training sessions, drawn at random.", table=table[:_EXAMPLES].fillna(""))
