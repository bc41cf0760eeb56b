"""What a report shows of a run of trips. Every score is out of fold."""

from collections.abc import Mapping
from dataclasses import asdict

import numpy as np
import pandas as pd

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.numerics.hashing import hash_rows
from jaxtrip.core.numerics.metrics import MISS
from jaxtrip.core.score_tables import MODEL
from jaxtrip.core.settings import differences
from jaxtrip.data.names import distinct_names
from jaxtrip.data.places import REGION, descriptions
from jaxtrip.reporting.blocks import Block, shortened
from jaxtrip.reporting.embedding_map import MOST_MAPPED, embedding_map
from jaxtrip.reporting.figures import banded
from jaxtrip.reporting.runs import ReportedRun, RunName, Scored
from jaxtrip.trips.config import Config, nearest_preset
from jaxtrip.trips.evaluation.verdict import advice
from jaxtrip.trips.inference.ensemble import Ensemble
from jaxtrip.trips.inputs.features import ITEM
from jaxtrip.trips.inputs.folds import describe_folds
from jaxtrip.trips.workdir import Workdir

_EXAMPLES, _ITEMS_SHOWN = 8, 6
_LENGTH_BANDS = (2, 3, 4, 5, 6, 8, 10)
_POPULARITY_BANDS = (0, 1, 3, 10, 30, 100, 300, 1000)
_LISTED, _PROBABILITIES = r"^listed_", r"^probability_"


def reported_runs(runs: Mapping[RunName, Workdir], names: Mapping[str, str]) -> list[ReportedRun]:
    """All are scored with the shortest lists that any has. `names` are shown in place of ids."""
    for run in runs.values():
        if not run.finished_folds():
            raise JaxtripError(f"no fold in {run.path} has finished training")
    k = min(run.config.k for run in runs.values())
    return [_reported(name, Ensemble.of(run), k, names) for name, run in runs.items()]


def held_out(ensemble: Ensemble, k: int) -> pd.DataFrame:
    """A row for each held-out trip of the finished folds.

    It has the fold's `rank_*`, and `listed_*` and `probability_*` up to k. Then the `trip`, its
    `stays`, its `earlier` items, its `answer`, and that one's `training_stays`.
    """
    folds = ensemble.workdir.finished_folds()
    tables = [_held_out_by(fold, ensemble, k) for fold in folds]
    return pd.concat(tables, ignore_index=True, join="inner")


def _reported(name: RunName, ensemble: Ensemble, k: int, given: Mapping[str, str]) -> ReportedRun:
    run, table, items = ensemble.workdir, held_out(ensemble, k), ensemble.items()
    facts = items[[REGION]].join(ensemble.places.facts, rsuffix="_") if ensemble.places else items
    names = distinct_names(
        {**ensemble.names(), **given}, descriptions(facts.drop(columns="stays", errors="ignore"))
    )
    return ReportedRun(
        name,
        run.is_generated(),
        _facts(ensemble),
        _scored(run, table, k, len(items)),
        [run.curve(fold) for fold in run.finished_folds()],
        _map(name, ensemble, items, names),
        _examples(name, table, names),
    )


def _held_out_by(fold: int, ensemble: Ensemble, k: int) -> pd.DataFrame:
    run, stay_table, vocabulary = ensemble.workdir, ensemble.stay_table, ensemble.vocabularies[ITEM]
    scored, places = run.out_of_fold(fold), range(1, k + 1)
    # The stay table has the fold's trips in the order in which they were scored.
    stays = stay_table[stay_table["fold"] == fold]
    items, later_starts = stays["item"].to_numpy(), np.flatnonzero(stays["position"] == 0)[1:]
    last_items = items[np.append(later_starts, len(items)) - 1]
    trips = np.split(vocabulary.decode(items), later_starts)
    ranks = scored.filter(regex="^rank_")
    return ranks.where(ranks <= k, MISS).assign(
        **{f"listed_{n}": scored[f"{run.schema.item}_{n}"] for n in places},
        **{f"probability_{n}": pd.to_numeric(scored[f"probability_{n}"]) for n in places},
        trip=scored[run.schema.trip],
        stays=scored["stays"],
        earlier=pd.Series([list(trip[:-1]) for trip in trips]),
        answer=vocabulary.decode(last_items),
        training_stays=ensemble.count_tables([fold]).stays[last_items],
    )


def _facts(ensemble: Ensemble) -> dict[str, str]:
    run, preset = ensemble.workdir, nearest_preset(ensemble.workdir.config)
    changed = differences(asdict(Config.preset(preset)), asdict(run.config))
    settings = [f"preset={preset}", *(f"{name}={value}" for name, (_, value) in changed.items())]
    return {
        "data": f"{run.data.trips:,} trips, {run.data.stays:,} stays",
        "answers by": str(ensemble),
        "settings": ", ".join(settings),
    }


def _scored(run: Workdir, table: pd.DataFrame, k: int, catalogue: int) -> Scored:
    # Runs that hold out the same trips in other folds list them in another order.
    table = table.set_axis(hash_rows(table[["trip", "stays", "answer"]])).sort_index()
    is_return = [trip.answer in trip.earlier for trip in table[["answer", "earlier"]].itertuples()]  # type: ignore[operator]
    listed = table.filter(regex=_LISTED)
    is_listed = (listed != "").to_numpy()  # A catalogue may be shorter than the lists.
    is_right = listed.eq(table["answer"], axis=0).to_numpy()[is_listed]
    groups = {
        "By the trip's length, in stays.": banded(table["stays"].to_numpy(), _LENGTH_BANDS),
        "By the right place's stays in training.": banded(
            table["training_stays"].to_numpy(), _POPULARITY_BANDS
        ),
        "A return to a place of the same trip, or a new one.": pd.Categorical(
            np.where(is_return, "return", "new"), ["return", "new"]
        ),
    }
    return Scored(
        k=k,
        measure=f"accuracy@{k}",
        mrr=f"MRR@{k}",
        subject="last place",
        sample="held-out trips",
        keys=table.index,
        ranks={
            str(name).removeprefix("rank_"): ranks.to_numpy()
            for name, ranks in table.filter(regex="^rank_").items()
        },
        groups=groups,
        notes=_notes(run, table, k),
        first_choices=table["listed_1"],
        answers=table["answer"],
        catalogue=catalogue,
        advice={sign: advice(run, len(table), is_close=not sign) for sign in (-1, 0)},
        entries=(table.filter(regex=_PROBABILITIES).to_numpy(float)[is_listed], is_right),
    )


def _notes(run: Workdir, table: pd.DataFrame, k: int) -> list[str]:
    folds, unscored = describe_folds(run.finished_folds()), run.data.trips - len(table)
    notes = [f"The targets are the last stays of the trips held out by {folds}."]
    if unscored:
        notes[0] += f" Left out: the other {unscored:,} trips, which were trained on."
    if unseen := np.count_nonzero(table["training_stays"] == 0):
        notes.append(
            f"{unseen:,} targets are places with no stay in training. They are scored too."
        )
    if k < run.config.k:
        notes.append(f"Its lists of {run.config.k} are cut to {k}, as another run has them.")
    return notes


def _map(name: RunName, ensemble: Ensemble, items: pd.DataFrame, names: Mapping[str, str]) -> Block:
    weights = ensemble.workdir.weights(ensemble.folds[0])
    trained = items[np.asarray(weights.counts[ITEM])[1:] > 0]
    mapped = trained.nlargest(MOST_MAPPED, "stays")
    caption = f"{name}. t-SNE of the {len(mapped):,} most visited of {len(items):,} places"
    caption += ", coloured by region." if mapped[REGION].notna().any() else "."
    vectors = weights.params[ITEM][ensemble.vocabularies[ITEM].encode(mapped.index.to_series())]
    labels = [names.get(item, item) for item in mapped.index]
    return embedding_map(caption, vectors, labels, mapped[REGION])


def _examples(name: RunName, table: pd.DataFrame, names: Mapping[str, str]) -> Block:
    def name_of(item: str) -> str:
        return names.get(item, item)

    rows = []
    for _, trip in table.sample(min(_EXAMPLES, len(table)), random_state=0).iterrows():
        pairs = zip(trip.filter(regex=_LISTED), trip.filter(regex=_PROBABILITIES), strict=True)
        recommended = [f"{name_of(item)} ({chance:.1%})" for item, chance in pairs if item]
        rank = trip[f"rank_{MODEL}"]
        rows.append(
            {
                "so far": shortened([*map(name_of, trip["earlier"])], _ITEMS_SHOWN, " → ", True),
                "recommended": shortened(recommended, _ITEMS_SHOWN, "; "),
                "went to": name_of(trip["answer"]),
                "rank": "miss" if rank == MISS else rank,
            }
        )
    caption = f"{name}. {len(rows)} of its {len(table):,} held-out trips, drawn at random."
    return Block(caption, table=pd.DataFrame(rows), is_wide=True)
