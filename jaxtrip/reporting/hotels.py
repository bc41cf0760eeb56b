"""What a report shows of a hotel model."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxtrip.core.dtypes import TEXT
from jaxtrip.core.numerics.metrics import MISS
from jaxtrip.core.score_tables import MODEL
from jaxtrip.data.io.tables import Source
from jaxtrip.data.names import distinct_names
from jaxtrip.hotels.config import DEFAULT_K, Method
from jaxtrip.hotels.evaluation.report import HotelReport
from jaxtrip.hotels.evaluation.scores import events_before
from jaxtrip.hotels.recommender import HotelRecommender
from jaxtrip.reporting.blocks import Block, shortened
from jaxtrip.reporting.embedding_map import MOST_MAPPED, embedding_map
from jaxtrip.reporting.figures import banded
from jaxtrip.reporting.hotel_trials import Trial, on_file, on_own_events
from jaxtrip.reporting.runs import ReportedRun, RunName, Scored

_MOST_LISTS, _EXAMPLES, _HOTELS_SHOWN = 2000, 8, 4
_HISTORY_BANDS = (1, 2, 3, 5, 10)
_POPULARITY_BANDS = (0, 1, 3, 10, 30, 100)


class _Listed(NamedTuple):
    """One target, with the hotels before it and those that were recommended."""

    earlier: list[str]
    recommended: list[str]
    answer: str
    rank: int


def reported_run(
    name: RunName, model: HotelRecommender, events: Source | None, given: Mapping[str, str]
) -> ReportedRun:
    """It is scored on the `events`, or else on its own. The `given` names replace ids."""
    trial = on_own_events(model.fitted) if events is None else on_file(model.fitted, events)
    hotels, names = model.hotels().set_index("item_id"), dict(given)
    if column := model.offer.name_column:
        listed = model.fitted.catalog.others[column].dropna().astype(TEXT)
        names = dict(zip(listed.index, listed, strict=True)) | names
    names = distinct_names(names, hotels[["market"]])
    common = name, model.fitted.is_generated, _facts(model, hotels)
    plots = [model.fitted.curve], _map(name, model, hotels, names)
    if isinstance(trial, str):
        return ReportedRun(*common, trial, *plots, examples=None)
    lists = _lists(trial)
    examples = _examples(name, lists[:_EXAMPLES], len(trial.targets), names)
    booked = _booked(name, trial.report) if trial.report else []
    return ReportedRun(*common, _scored(trial, lists), *plots, examples, booked)


def _noun(config: Method) -> str:
    return "place" if config.reads == "searches" else "hotel"


def _facts(model: HotelRecommender, hotels: pd.DataFrame) -> dict[str, str]:
    sessions, origins = model.fitted.model.inventory.sessions.shape[0], hotels["origin"]
    size = f"{len(hotels):,} {_noun(model.config)}s"
    size += f", {len(model.markets):,} markets" if model.markets else ""
    return {
        "method": model.config.name,
        "data": size if model.config.name == "concepts" else f"{sessions:,} sessions, {size}",
        "vectors by origin": ", ".join(f"{o}: {n:,}" for o, n in origins.value_counts().items()),
        "settings": ", ".join(f"{name}={value}" for name, value in asdict(model.config).items()),
    }


def _lists(trial: Trial) -> list[_Listed]:
    """Of a sample of the targets, in random order."""
    chosen = np.random.default_rng(0).permutation(len(trial.targets))[:_MOST_LISTS]
    ordered, model = np.sort(chosen), trial.model
    before = events_before(trial.events, trial.targets[ordered])
    top = model.top_k(model.sessions(before), DEFAULT_K, keep_seen=False)
    ids = pd.Series(model.inventory.hotels.decode(top["hotel"].to_numpy()))
    recommended = ids.groupby(top["session"].to_numpy()).agg(list)
    rows = before.first_interests()
    earlier = before.frame["item"].iloc[rows].astype(object)
    earlier = earlier.groupby(before.session_of_row[rows]).agg(list)
    answers = trial.events.frame["item"].to_numpy()[trial.targets]
    return [
        _Listed(earlier[n], recommended.get(n, []), answers[target], trial.ranks[MODEL][target])
        for n, target in zip(np.searchsorted(ordered, chosen), chosen, strict=True)
    ]


def _scored(trial: Trial, lists: list[_Listed]) -> Scored:
    inventory = trial.model.inventory
    popularity = inventory.counts[inventory.encode(trial.events)[trial.targets]]
    notes = [note for note in trial.notes if note]
    if unseen := np.count_nonzero(popularity == 0):
        notes.append(f"{unseen:,} targets have no session in training. They are scored too.")
    noun, caveats = _noun(trial.model.config), [*trial.caveats]
    advice = dict.fromkeys([-1, 0], "jaxtrip hotels compare, which scores every method")
    if noun == "place":
        caveats.append("It is asked before any letter is typed.")
    if unreachable := np.count_nonzero(trial.ranks[MODEL] == MISS):
        caveats.append(
            f"No list could have {unreachable:,} of the targets, which are not on offer or not in "
            f"the latest market, so {1 - unreachable / len(popularity):.1%} is the most possible."
        )
    return Scored(
        k=DEFAULT_K,
        measure=f"hit@{DEFAULT_K}",
        mrr="MRR",
        subject=f"next {noun}",
        sample=trial.sample,
        keys=trial.keys,
        ranks=trial.ranks,
        groups={
            f"By the {noun}s chosen before.": banded(trial.history, _HISTORY_BANDS),
            f"By the right {noun}'s sessions in training.": banded(popularity, _POPULARITY_BANDS),
        },
        notes=notes,
        first_choices=pd.Series([next(iter(row.recommended), None) for row in lists]),
        answers=pd.Series([row.answer for row in lists]),
        catalogue=len(inventory.hotels.values),
        is_of_a_file=trial.report is not None,
        caveats=caveats,
        advice=advice if noun == "hotel" else {},
    )


def _booked(name: RunName, report: HotelReport) -> list[Block]:
    if not len(report.bookings):
        return []
    ranks = report.booked_ranks.round(2).reset_index().rename(columns=_in_words)
    mrr = report.booked_mrr.round(3).rename(index=_in_words).reset_index().rename(columns=_in_words)
    caption = (
        f"{name}. The booked hotel's mean rank, so many clicks before it was booked. Last clicked "
        "puts the latest click first, and order shown is the list as the site had it."
    )
    if report.unranked_bookings:
        caption += f" Left out: {report.unranked_bookings:,} of hotels unknown or not shown."
    return [
        Block(caption, table=ranks, is_wide=True),
        Block(f"{name}. Its MRR at the booking.", table=mrr, is_wide=True),
    ]


def _in_words(name: str) -> str:
    return name.replace("_", " ")


def _map(
    name: RunName, model: HotelRecommender, hotels: pd.DataFrame, names: Mapping[str, str]
) -> Block:
    mapped = hotels[hotels["origin"] != "none"].nlargest(MOST_MAPPED, "sessions")
    caption = f"{name}. t-SNE of the {len(mapped):,} most popular of {len(hotels):,}"
    caption += ", coloured by market." if model.markets else "."
    vectors = model.vectors().loc[mapped.index].to_numpy()
    labels = [names.get(hotel, hotel) for hotel in mapped.index]
    return embedding_map(caption, vectors, labels, mapped["market"])


def _examples(name: RunName, lists: list[_Listed], count: int, names: Mapping[str, str]) -> Block:
    def named(hotels: list[str]) -> list[str]:
        return [names.get(hotel, hotel) for hotel in hotels]

    rows = [
        {
            "so far": shortened(named(row.earlier), _HOTELS_SHOWN, " → ", keeps_last=True),
            "recommended": shortened(named(row.recommended), _HOTELS_SHOWN, "; "),
            "went on to": names.get(row.answer, row.answer),
            "rank": "in no list" if row.rank == MISS else row.rank,
        }
        for row in lists
    ]
    caption = f"{name}. {len(rows)} of its {count:,} targets, drawn at random."
    return Block(caption, table=pd.DataFrame(rows), is_wide=True)
