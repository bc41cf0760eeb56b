"""The sections of a report on trips. Every score is out of fold."""

from collections.abc import Mapping
from dataclasses import asdict

import numpy as np
import pandas as pd

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.numerics.metrics import MISS
from jaxtrip.core.settings import differences
from jaxtrip.reporting import figures
from jaxtrip.reporting.figures import Plot, banded
from jaxtrip.trips.config import Config
from jaxtrip.trips.inference.ensemble import Ensemble
from jaxtrip.trips.inputs.features import ITEM
from jaxtrip.trips.workdir import Workdir

_EXAMPLES, _STAYS_SHOWN = 8, 6
_LENGTH_BANDS = (2, 3, 4, 5, 6, 8, 10)
_POPULARITY_BANDS = (0, 1, 3, 10, 30, 100, 1000)
_LISTED, _PROBABILITIES = r"^listed_", r"^probability_"

_HeldOutTables = Mapping[str, pd.DataFrame]
"""Each run's `held_out` table, by its title."""


def sections(runs: Mapping[str, Workdir], names: Mapping[str, str]) -> dict[str, list[Plot]]:
    """The plots under each heading, for some runs by title. `names` are shown in place of ids."""
    for run in runs.values():
        if not run.finished_folds():
            raise JaxtripError(f"no fold in {run.path} has finished training")
    k, *other_lengths = {run.config.k for run in runs.values()}
    if other_lengths:
        raise JaxtripError(
            f"these runs were validated with k={k} and k={other_lengths[0]}, so they cannot share "
            "a report. jaxtrip compare takes them"
        )
    measure = f"accuracy@{k}"
    ensembles = {title: Ensemble.of(run) for title, run in runs.items()}
    tables = {title: held_out(ensemble) for title, ensemble in ensembles.items()}
    names = {**next(iter(ensembles.values())).names(), **names}
    item_column = next(iter(runs.values())).schema.item
    catalogue = max(len(ensemble.vocabularies[ITEM].values) for ensemble in ensembles.values())
    return {
        "Runs": [_facts(ensembles)],
        "Beside the baselines": _beside_baselines(measure, tables),
        "Learning curves": _learning_curves(measure, runs),
        "Where it is right": [
            _by_group(caption, measure, column, tables)
            for column, caption in {
                "length": "By trip length, in stays.",
                "popularity": f"By popularity: the training stays of the right {item_column}.",
                "kind": "A return to a place of the same trip, or a new one.",
            }.items()
        ],
        "Calibration and coverage": [_calibration(tables), _coverage(tables, catalogue)],
        "Map of the embeddings": [_map(title, ensemble) for title, ensemble in ensembles.items()],
        "Example trips": [_examples(title, table, names) for title, table in tables.items()],
    }


def held_out(ensemble: Ensemble) -> pd.DataFrame:
    """A row for each held-out trip of the finished folds.

    It has the fold's `rank_*`, `listed_*` and `probability_*`, the trip's `earlier` items and its
    `answer`, and the groups that it falls in: `length`, `popularity` and `kind`.
    """
    folds = ensemble.workdir.finished_folds()
    return pd.concat([_held_out_by(fold, ensemble) for fold in folds], ignore_index=True)


def _held_out_by(fold: int, ensemble: Ensemble) -> pd.DataFrame:
    run, stay_table, vocabulary = ensemble.workdir, ensemble.stay_table, ensemble.vocabularies[ITEM]
    scored = run.out_of_fold(fold)
    # The stay table has the fold's trips in the order in which they were scored.
    stays = stay_table[stay_table["fold"] == fold]
    items, later_starts = stays["item"].to_numpy(), np.flatnonzero(stays["position"] == 0)[1:]
    trips = np.split(vocabulary.decode(items), later_starts)
    last_items = items[np.append(later_starts, len(items)) - 1]
    training_stays = ensemble.count_tables([fold]).stays[last_items]
    kinds = ["return" if trip[-1] in trip[:-1] else "new" for trip in trips]
    listed = {f"listed_{n}": scored[f"{run.schema.item}_{n}"] for n in range(1, run.config.k + 1)}
    return scored.filter(regex=r"^(rank_|probability_\d)").assign(
        **listed,
        answer=vocabulary.decode(last_items),
        earlier=pd.Series([list(trip[:-1]) for trip in trips]),
        length=banded(scored["stays"].to_numpy(), _LENGTH_BANDS),
        popularity=banded(training_stays, _POPULARITY_BANDS),
        kind=pd.Categorical(kinds, ["return", "new"]),
    )


def _first(tables: _HeldOutTables) -> pd.DataFrame:
    return next(iter(tables.values()))


def _baseline_ranks(table: pd.DataFrame) -> dict[str, np.ndarray]:
    return {
        f"{str(column).removeprefix('rank_')} (baseline)": ranks.to_numpy()
        for column, ranks in table.filter(regex="^rank_(?!model|live)").items()
    }


def _facts(ensembles: Mapping[str, Ensemble]) -> Plot:
    rows = []
    for title, ensemble in ensembles.items():
        run = ensemble.workdir
        size = f"{run.data.trips:,} trips, {run.data.stays:,} stays"
        if (run.path / "demo").is_dir():
            size += " (generated)"
        paper = Config(batch_size=256, learning_rate=0.001, schedule="constant", split="folds")
        changed = differences(asdict(paper), asdict(run.config))
        settings = ", ".join(f"{name}={value}" for name, (_, value) in changed.items())
        rows.append({"run": title, "data": size, "answers by": str(ensemble), "settings": settings})
    return Plot("Settings are shown where they differ from the paper's.", table=pd.DataFrame(rows))


def _beside_baselines(measure: str, tables: _HeldOutTables) -> list[Plot]:
    models = {title: table["rank_model"].to_numpy() for title, table in tables.items()}
    for title, table in tables.items():
        if "rank_live" in table:
            models[f"{title}, live"] = table["rank_live"].to_numpy()
    ranks = models | _baseline_ranks(_first(tables))
    return [
        figures.intervals(
            "Each held-out trip's last stay, with 95% intervals.", measure, ranks, len(models)
        ),
        Plot(
            "Live is told nothing of the stay to predict. Baselines are the first run's.",
            table=figures.score_table(measure, ranks),
        ),
    ]


def _learning_curves(measure: str, runs: Mapping[str, Workdir]) -> list[Plot]:
    curves = {title: list(map(run.curve, run.finished_folds())) for title, run in runs.items()}
    validation = f"Validation {measure}, before any reranker."
    return [
        figures.curves("Training loss, a line for each fold.", "loss", curves),
        figures.curves(validation, "accuracy", curves),
    ]


def _by_group(caption: str, measure: str, column: str, tables: _HeldOutTables) -> Plot:
    """Each run's accuracy by a column of groups, beside the first run's best baseline."""
    runs = {
        title: (pd.Categorical(table[column]), table["rank_model"].to_numpy())
        for title, table in tables.items()
    }
    baselines = _baseline_ranks(_first(tables))
    best = max(baselines, key=lambda name: np.count_nonzero(baselines[name] != MISS))
    runs[best] = pd.Categorical(_first(tables)[column]), baselines[best]
    return figures.by_group(caption, measure, runs)


def _calibration(tables: _HeldOutTables) -> Plot:
    runs = {}
    for title, table in tables.items():
        is_right = table.filter(regex=_LISTED).eq(table["answer"], axis=0).to_numpy()
        runs[title] = table.filter(regex=_PROBABILITIES).to_numpy(float).ravel(), is_right.ravel()
    return figures.calibration("On the diagonal, a probability means what it says.", runs)


def _coverage(tables: _HeldOutTables, catalogue: int) -> Plot:
    # A list is padded with empty cells where the catalogue is shorter than it.
    items = {
        title: pd.Series(table.filter(regex=_LISTED).to_numpy().ravel()).replace("", None)
        for title, table in tables.items()
    }
    items["the right answers"] = _first(tables)["answer"]
    return figures.coverage("Catalogue coverage: how widely the lists spread.", items, catalogue)


def _map(title: str, ensemble: Ensemble) -> Plot:
    most_visited = ensemble.items().reset_index().nlargest(figures.MAPPED, "stays")
    weights = ensemble.workdir.weights(ensemble.folds[0])
    rows = ensemble.vocabularies[ITEM].encode(most_visited["id"])
    is_trained = np.asarray(weights.counts[ITEM])[rows] > 0
    caption = f"{title}: t-SNE of the {is_trained.sum():,} most visited"
    if ensemble.workdir.features.region:
        caption += ", coloured by region"
    vectors = weights.params[ITEM][rows[is_trained]]
    return figures.embedding_map(f"{caption}.", vectors, most_visited["region"][is_trained])


def _examples(title: str, table: pd.DataFrame, names: Mapping[str, str]) -> Plot:
    def name_of(item: str) -> str:
        return names.get(item, item)

    rows = []
    for _, trip in table.sample(min(_EXAMPLES, len(table)), random_state=0).iterrows():
        so_far = [name_of(item) for item in trip["earlier"][-_STAYS_SHOWN:]]
        if len(trip["earlier"]) > _STAYS_SHOWN:
            so_far.insert(0, "…")
        listed, probabilities = (trip.filter(regex=name) for name in (_LISTED, _PROBABILITIES))
        recommended = [
            f"{name_of(item)} ({float(probability):.0%})"
            for item, probability in zip(listed[:_STAYS_SHOWN], probabilities, strict=False)
            if item
        ]
        rows.append(
            {
                "so far": " → ".join(so_far),
                "recommended": ", ".join(recommended),
                "went to": name_of(trip["answer"]),
                "rank": "miss" if trip["rank_model"] == MISS else trip["rank_model"],
            }
        )
    return Plot(f"{title}: held-out trips, drawn at random.", table=pd.DataFrame(rows))
