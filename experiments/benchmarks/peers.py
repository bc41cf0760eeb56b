"""Trains a peer, and scores it after each epoch. `race` runs this in the peers' own environment.

So it imports nothing of jaxtrip's. Importing and scoring are not timed.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd

K = 20
Report = Callable[[float, pd.Series], None]
"""Is told the seconds of training so far, and each prefix's list of `K` items."""


def prefixes_of(test: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
    """The rows of every prefix of the sessions, as a session of its own, and what follows each."""
    test = test.sort_values(["session_id", "step"], ignore_index=True)
    position = test.groupby("session_id").cumcount().to_numpy()
    targets = np.flatnonzero(position > 0)
    rows = np.concatenate([np.arange(target - position[target], target) for target in targets])
    return test.iloc[rows].assign(session_id=targets.repeat(position[targets])), test["item_id"][
        targets
    ]


def sasrec(train: pd.DataFrame, prefixes: pd.DataFrame, report: Report, **settings: Any) -> None:
    """RecTools' SASRec."""
    import pytorch_lightning as lightning
    from rectools.dataset import Dataset
    from rectools.models import SASRecModel

    def as_dataset(log: pd.DataFrame) -> Dataset:
        times = pd.to_datetime(log["step"], unit="s")
        return Dataset.construct(log.assign(user_id=log["session_id"], datetime=times, weight=1.0))

    epoch_starts = []

    class Clock(lightning.Callback):
        def on_train_epoch_start(self, *_: object) -> None:
            epoch_starts.append(time.perf_counter())

    def trainer() -> lightning.Trainer:
        quiet = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False}
        return lightning.Trainer(
            callbacks=[Clock()], enable_checkpointing=False, precision=precision, **quiet
        )

    lightning.seed_everything(0, verbose=False)
    precision, asked, started = (
        settings.pop("precision", "32"),
        as_dataset(prefixes),
        time.perf_counter(),
    )
    model, dataset, seconds = (
        SASRecModel(get_trainer_func=trainer, **settings),
        as_dataset(train),
        0.0,
    )
    while True:
        # Each call prepares the data again, which one call for all epochs would not.
        model.fit_partial(dataset, 1, 1)
        seconds += time.perf_counter() - (epoch_starts[-1] if seconds else started)
        users = prefixes["session_id"].unique()
        found = model.recommend(
            users, asked, K, filter_viewed=False, on_unsupported_targets="ignore"
        )
        report(seconds, found.groupby("user_id")["item_id"].agg(list))


def gru4rec(train: pd.DataFrame, prefixes: pd.DataFrame, report: Report, **settings: Any) -> None:
    """Cornac's GRU4Rec, with one layer whose input and output embeddings are tied."""
    import torch
    from cornac.data import SequentialDataset
    from cornac.models import GRU4Rec

    def lists() -> pd.Series:
        known = prefixes.assign(code=prefixes["item_id"].map(dataset.iid_map)).dropna()
        ids, network, found = np.array(list(dataset.iid_map)), model.model, {}
        for length, rows in known.groupby(known.groupby("session_id")["code"].transform("size")):
            codes = torch.tensor(rows["code"].to_numpy(int).reshape(-1, length))
            state = [torch.zeros(len(codes), settings["layers"][0])]
            for step in codes.T:
                vectors, outputs, bias = network.embed(step, state)
                hidden = network.hidden_step(vectors, state)
            best = [
                network.score_items(part, outputs, bias)[:, : len(ids)].topk(K).indices
                for part in hidden.split(512)
            ]
            found |= dict(
                zip(rows["session_id"][::length], ids[torch.cat(best)].tolist(), strict=True)
            )
        return pd.Series(found)

    def after_epoch(*_: object, **__: object) -> None:
        nonlocal started
        paused = time.perf_counter()
        with torch.no_grad():
            report(paused - started, lists())
        started += time.perf_counter() - paused

    started = time.perf_counter()
    rows = train.sort_values(["session_id", "step"])[["session_id", "item_id", "step"]]
    dataset = SequentialDataset.from_sit(list(rows.itertuples(index=False)), seed=0)
    model = GRU4Rec(n_epochs=1000, model_selection="best", val_eval_every=1, seed=0, **settings)
    # It has no callbacks, so its validation stands in for one.
    with mock.patch("cornac.models.gru4rec.recom_gru4rec.val_score", after_epoch):
        model.fit(dataset, val_set=dataset)


def main() -> None:
    """Reads its orders from stdin, and prints a line for each epoch until the hit rate stalls."""
    orders, hit_rates = json.load(sys.stdin), []
    prefixes, targets = prefixes_of(pd.read_parquet(orders["test"]))

    def report(seconds: float, lists: pd.Series) -> None:
        hits = sum(targets[prefix] in items for prefix, items in lists.items())
        hit_rates.append(100 * hits / len(targets))
        print(
            json.dumps({"seconds": seconds, "hit_rate": hit_rates[-1], "targets": len(targets)}),
            flush=True,
        )
        if (
            seconds > orders["seconds"]
            or len(hit_rates) - np.argmax(hit_rates) > orders["patience"]
        ):
            sys.exit()

    peer = {"SASRec": sasrec, "GRU4Rec": gru4rec}[orders["peer"]]
    peer(pd.read_parquet(orders["train"]), prefixes, report, **orders["settings"])
