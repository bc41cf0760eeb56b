"""A fitted hotel model on disk. docs/workdir.md describes the files."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from jaxtrip.core import checkpoints, workdir
from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.files import replacing
from jaxtrip.core.vocabulary import Vocabulary
from jaxtrip.data.schema import EventColumns
from jaxtrip.hotels.config import Method, method_named
from jaxtrip.hotels.embedding import Embedding
from jaxtrip.hotels.inventory import FACTS, Inventory
from jaxtrip.hotels.model import Model

KIND, MODEL_FILE, PROGRESS = "hotels", "model.npz", "progress"
_TABLES = ("vectors", "contexts", "bias", "origin", "term_vectors")
_TEXT_FACTS = ("market", "type")


@dataclasses.dataclass(frozen=True, eq=False)
class Fitted:
    model: Model
    columns: EventColumns
    ranking: dict[str, np.ndarray]
    """The ranker's params, if it has one."""
    trained_on: np.ndarray
    """A hash of each training event."""
    losses: np.ndarray


def prepare(path: Path, config: Method, columns: EventColumns, inputs: dict[str, str]) -> None:
    """Describes the run, or checks that the workdir holds this very one."""
    run: dict[str, Any] = {
        "method": config.name,
        "config": vars(config),
        "columns": vars(columns),
        "inputs": inputs,
    }
    if not (path / workdir.RUN).exists():
        if taken := [
            name for name in (MODEL_FILE, PROGRESS, workdir.LOG) if (path / name).exists()
        ]:
            raise JaxtripError(
                f"{path} has {taken[0]} but no {workdir.RUN}: choose another workdir"
            )
        workdir.describe(path, KIND, run)
    found = workdir.description(path, KIND)
    if not (path / MODEL_FILE).exists() and not checkpoints.saved_epochs(path / PROGRESS):
        workdir.describe(path, KIND, run)  # A fit that failed has left nothing to lose.
        return
    with workdir.reading(path / workdir.RUN):
        there, here = (
            {"method": own["method"], **own["config"], **own["columns"], **own["inputs"]}
            for own in (found, run)
        )
    names = ["method"] if there["method"] != here["method"] else list(here)
    changed = {name: (there.get(name), here[name]) for name in names}
    workdir.require_same(path, {name: own for name, own in changed.items() if own[0] != own[1]})


def save(path: Path, fitted: Fitted) -> None:
    inventory, embedding = fitted.model.inventory, fitted.model.embedding
    values: dict[str, Any] = {
        "hotels": inventory.hotels.values.tolist(),
        "terms": embedding.terms.values.tolist(),
        "session_ends": inventory.sessions.indptr,
        "session_hotels": inventory.sessions.indices,
        "trained_on": fitted.trained_on,
        "losses": fitted.losses,
    }
    values |= {name: getattr(embedding, name) for name in _TABLES}
    for name, column in inventory.facts.items():
        values[str(name)] = column.fillna("").tolist() if name in _TEXT_FACTS else column.to_numpy()
    for prefix, own in (("own", embedding.own), ("ranker", fitted.ranking)):
        values |= {f"{prefix}.{name}": value for name, value in own.items()}
    arrays: dict[str, Any] = {n: own for n, own in values.items() if isinstance(own, np.ndarray)}
    text = json.dumps({name: own for name, own in values.items() if name not in arrays})
    with replacing(path / MODEL_FILE) as scratch:
        np.savez(scratch, json=np.frombuffer(text.encode(), np.uint8), **arrays)


def restore(path: Path) -> Fitted:
    run = workdir.description(path, KIND)
    if not (path / MODEL_FILE).exists():
        raise JaxtripError(f"{path} has not finished fitting: run the same fit again to resume")
    with workdir.reading(path / workdir.RUN):
        config, columns = (
            method_named(run["method"], **run["config"]),
            EventColumns(**run["columns"]),
        )
    with workdir.reading(path / MODEL_FILE) as file, np.load(file, allow_pickle=False) as arrays:
        values = dict(arrays)
        values |= json.loads(values.pop("json").tobytes())
        own, ranking = (
            {n.removeprefix(prefix): value for n, value in values.items() if n.startswith(prefix)}
            for prefix in ("own.", "ranker.")
        )
        facts = pd.DataFrame({name: values[name] for name in FACTS})
        for name in _TEXT_FACTS:
            facts[name] = facts[name].where(facts[name] != "")
        ends, members = values["session_ends"], values["session_hotels"]
        sessions = csr_array(
            (np.ones(len(members), "f"), members, ends), (len(ends) - 1, len(facts))
        )
        sessions.check_format()
        inventory = Inventory(Vocabulary.of(values["hotels"]), facts, sessions)
        tables = {name: values[name] for name in _TABLES}
        embedding = Embedding(**tables, terms=Vocabulary.of(values["terms"]), own=own)
        model = Model(config, inventory, embedding)
        return Fitted(model, columns, ranking, values["trained_on"], values["losses"])


def files(path: Path) -> list[Path]:
    """What no output may replace."""
    return [path / name for name in (workdir.RUN, workdir.LOG, MODEL_FILE)]
