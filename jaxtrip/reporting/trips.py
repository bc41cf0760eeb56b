"""The sections of a report on trips. Every score is out of fold."""

import dataclasses
from collections.abc import Mapping

import numpy as np
import pandas as pd

from jaxtrip.core.errors import JaxtripError
from jaxtrip.reporting import figures
from jaxtrip.reporting.figures import Plot, banded
from jaxtrip.trips.config import Config, K
from jaxtrip.trips.counts import Tallies
from jaxtrip.trips.ensemble import Ensemble
from jaxtrip.trips.features import ITEM
from jaxtrip.trips.workdir import Workdir

_MEASURE = f"accuracy@{K}"
_EXAMPLES, _STAYS_SHOWN = 8, 6


def sections(runs: Mapping[str, Workdir], names: Mapping[str, str]) -> dict[str, list[Plot]]:
    for run in runs.values():
        if not run.finished_folds():
            raise JaxtripError(f"no fold in {run.path} has finished training")
    ensembles = {name: Ensemble.of(run) for name, run in runs.items()}
    tables = {name: held_out(own) for name, own in ensembles.items()}
    first, item = next(iter(tables.values())), next(iter(runs.values())).schema.item
    ranks = {name: own["rank_model"].to_numpy() for name, own in tables.items()}
    counted = first.filter(regex="^rank_(?!model|live)").rename(columns=lambda name: name[5:])
    best = str((counted > 0).mean().idxmax())
    ranks |= {
        f"{name}, live": own["rank_live"].to_numpy()
        for name, own in tables.items()
        if "rank_live" in own
    }
    models = len(ranks)
    ranks |= {f"{name} (baseline)": own.to_numpy() for name, own in counted.items()}
    folds = {name: [run.curve(fold) for fold in run.finished_folds()] for name, run in runs.items()}

    def by(caption: str, column: str) -> Plot:
        groups = {name: (pd.Categorical(own[column]), ranks[name]) for name, own in tables.items()}
        baseline = {f"{best} (baseline)": (pd.Categorical(first[column]), counted[best].to_numpy())}
        return figures.by_group(caption, _MEASURE, groups | baseline)

    listed = {name: own.filter(regex=r"^listed_\d") for name, own in tables.items()}
    said = {
        name: (
            own.filter(regex=r"^probability_\d").to_numpy(float).ravel(),
            listed[name].eq(own["answer"], axis=0).to_numpy().ravel(),
        )
        for name, own in tables.items()
    }
    entries = {
        name: pd.Series(own.to_numpy().ravel()).replace("", None) for name, own in listed.items()
    }
    catalogue = max(len(own.vocabularies[ITEM]) - 1 for own in ensembles.values())
    return {
        "Runs": [
            Plot("Settings are shown where they differ from the paper's.", table=_facts(ensembles))
        ],
        "Beside the baselines": [
            figures.intervals(
                "Each held-out trip's last stay, with 95% intervals.", _MEASURE, ranks, models
            ),
            Plot(
                "Live is told nothing of the stay to predict. Baselines are the first run's.",
                table=figures.score_table(_MEASURE, ranks),
            ),
        ],
        "Learning curves": [
            figures.curves("Training loss, a line for each fold.", "loss", folds),
            figures.curves(
                f"Validation {_MEASURE}. A count prior joins in at the last epoch.",
                "accuracy",
                folds,
            ),
        ],
        "Where it is right": [
            by("By trip length, in stays.", "length"),
            by(f"By popularity: the training stays of the right {item}.", "popularity"),
            by("A return to a place of the same trip, or a new one.", "kind"),
        ],
        "Calibration and coverage": [
            figures.calibration("On the diagonal, a probability means what it says.", said),
            figures.coverage(
                "Catalogue coverage: how widely the lists spread.",
                entries | {"the right answers": first["answer"]},
                catalogue,
            ),
        ],
        "Map of the embeddings": [_map(name, own) for name, own in ensembles.items()],
        "Example trips": [_examples(name, own, names) for name, own in tables.items()],
    }


def held_out(ensemble: Ensemble) -> pd.DataFrame:
    """The folds' tables, with each trip's stays from the routes, which are in the same order."""
    run, parts, decode = ensemble.workdir, [], ensemble.vocabularies[ITEM].decode
    for fold in run.finished_folds():
        table, routes = run.out_of_fold(fold), ensemble.routes[ensemble.routes["fold"] == fold]
        items, starts = routes["item"].to_numpy(), np.flatnonzero(routes["position"] == 0)
        trips, finals = np.split(decode(items), starts[1:]), items[np.append(starts[1:], 0) - 1]
        lists = {f"listed_{n + 1}": table[f"{run.schema.item}_{n + 1}"] for n in range(K)}
        kinds = ["return" if own[-1] in own[:-1] else "new" for own in trips]
        described = table.filter(regex=r"^(rank_|probability_\d)").assign(
            **lists,
            answer=decode(finals),
            earlier=pd.Series([list(own[:-1]) for own in trips]),
            length=banded(table["stays"].to_numpy(), [2, 3, 4, 5, 6, 8, 10]),
            popularity=banded(
                Tallies(ensemble.routes, [fold]).stays[finals], [0, 1, 3, 10, 30, 100, 1000]
            ),
            kind=pd.Categorical(kinds, ["return", "new"]),
        )
        parts.append(described)
    return pd.concat(parts, ignore_index=True)


def _facts(ensembles: Mapping[str, Ensemble]) -> pd.DataFrame:
    rows = []
    for name, own in ensembles.items():
        run, usual = own.workdir, dataclasses.asdict(Config())
        changed = [f"{n}={value}" for n, value in vars(run.config).items() if value != usual[n]]
        size = (
            f"{run.data['trips']:,} trips, {run.data['stays']:,} stays"
            + " (generated)" * (run.path / "demo").is_dir()
        )
        rows.append(
            {"run": name, "data": size, "answers by": str(own), "settings": ", ".join(changed)}
        )
    return pd.DataFrame(rows)


def _map(name: str, ensemble: Ensemble) -> Plot:
    known = ensemble.items().reset_index().nlargest(figures.MAPPED, "stays")
    weights = ensemble.workdir.restore(ensemble.folds[0], "model")["model"]
    rows = ensemble.vocabularies[ITEM].encode(known["id"])
    is_trained = weights["counts"][ITEM][rows] > 0
    colours = ", coloured by country" * bool(ensemble.workdir.features.region)
    caption = f"{name}: t-SNE of the {is_trained.sum():,} most visited{colours}."
    return figures.embedding_map(
        caption, weights["params"][ITEM][rows[is_trained]], known["region"][is_trained]
    )


def _examples(name: str, table: pd.DataFrame, names: Mapping[str, str]) -> Plot:
    rows = []
    for _, own in table.sample(min(_EXAMPLES, len(table)), random_state=0).iterrows():
        earlier = ["…"] * (len(own["earlier"]) > _STAYS_SHOWN) + list(
            own["earlier"][-_STAYS_SHOWN:]
        )
        offers = [(own[f"listed_{n + 1}"], float(own[f"probability_{n + 1}"])) for n in range(K)]
        rows.append(
            {
                "so far": " → ".join(names.get(item, item) for item in earlier),
                "recommended": ", ".join(
                    f"{names.get(item, item)} ({p:.0%})" for item, p in offers if item
                ),
                "went to": names.get(own["answer"], own["answer"]),
                "rank": own["rank_model"] or "miss",
            }
        )
    return Plot(f"{name}: held-out trips, drawn at random.", table=pd.DataFrame(rows))
