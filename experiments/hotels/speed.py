"""Are listing2vec and ALS faster than gensim and implicit? On real data and a large generated log.

Every fit is a fresh process with no cache of compilations. Imports are not timed.
"""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from absl import flags
from gensim.models import Word2Vec
from scipy.sparse import csr_matrix

from experiments import command_line, results
from experiments.benchmarks.processes import in_fresh_process, peak_gigabytes
from experiments.hotels import comparison, internals, protocol
from experiments.hotels.datasets import RealData, Split
from experiments.hotels.protocol import HotelIds
from jaxtrip.hotels import ALS, HotelWorld, Listing2Vec, fit

FLAGS = flags.FLAGS
GENSIM_SKIP_GRAM = {"sg": 1, "min_count": 1, "workers": os.cpu_count(), "seed": 0}
GENSIM_TUNED = {"vector_size": 64, "window": 10, "negative": 20}
GENSIM_EPOCHS, OUR_EPOCHS = (20, 40, 60, 90), (1, 2, 4, 8)
EQUAL_ALS = ALS(width=64, confidence=50, decay=9)
"""Both are given these, whatever the data's size."""
ALS_EPOCHS = EQUAL_ALS.epochs
WIDTH, WINDOW, NEGATIVES = 32, 5, 10
"""Airbnb's settings, for the large log."""


def fit_ours(data: Split, epochs: int) -> tuple[float, np.ndarray]:
    """The seconds that the fit takes, and its ranks of the test targets."""
    started = time.perf_counter()
    model = fit(data.train, Listing2Vec(epochs=epochs))
    seconds = time.perf_counter() - started
    return seconds, model.evaluate(data.test).ranks["model"]


def fit_gensim(data: Split, epochs: int) -> tuple[float, np.ndarray]:
    """Like `fit_ours`. It ranks as listing2vec does, by both tables and a popularity prior."""
    # gensim would take integer tokens for row numbers.
    train, test = data.train.astype({"item_id": "str"}), data.test.astype({"item_id": "str"})
    sessions = train.sort_values("step").groupby("session_id")["item_id"].agg(list).tolist()
    started = time.perf_counter()
    model = Word2Vec(sessions, epochs=epochs, **GENSIM_TUNED, **GENSIM_SKIP_GRAM)
    seconds = time.perf_counter() - started
    counts = train["item_id"].value_counts().sort_index()
    inputs, outputs = model.wv.vectors, model.syn1neg

    def score(known: HotelIds, candidates: HotelIds) -> np.ndarray:
        clicked = [model.wv.key_to_index[hotel] for hotel in known]
        rows = [model.wv.key_to_index[hotel] for hotel in candidates]
        as_context = outputs[rows] @ inputs[clicked].mean(axis=0)
        as_centre = inputs[rows] @ outputs[clicked].mean(axis=0)
        return (as_context + as_centre) / 2 + 0.75 * np.log(counts[candidates].to_numpy())

    markets = pd.concat([train, test]).groupby("item_id")["market"].first()
    scored = protocol.scored_sessions(test, "session_id", "item_id", "step")
    return seconds, protocol.peer_ranks(scored, counts, markets, score)


def race(data: Split, output: Path) -> None:
    """Accuracy and time, for several numbers of epochs of each."""
    contenders = ("gensim", fit_gensim, GENSIM_EPOCHS), ("ours", fit_ours, OUR_EPOCHS)
    seconds, ranks = {}, {}
    for name, function, all_epochs in contenders:
        for epochs in all_epochs:
            label = f"{name}, {epochs} epochs"
            seconds[label], ranks[label] = in_fresh_process(function, data, epochs)
    comparison.publish(output, "race", ranks, "gensim, 60 epochs", seconds=pd.Series(seconds))


def write_large_log(path: Path, events: int) -> tuple[int, int]:
    """Writes about that many generated clicks, and returns the numbers of events and hotels."""
    world = HotelWorld(markets=events // 5000, hotels_per_market=600, sessions=events // 5)
    clicks = world.clicks.drop(columns=["user_id", "brand"])
    clicks.to_parquet(path)
    return len(clicks), clicks["item_id"].nunique()


def one_epoch_of_ours(path: Path) -> dict[str, float]:
    """The costs of one epoch, from the file to the model."""
    method = Listing2Vec(
        width=WIDTH,
        window=WINDOW,
        epochs=1,
        negatives=NEGATIVES // 2,
        market_negatives=NEGATIVES // 2,
        booked_context=False,
    )
    with internals.timing_epochs() as epoch_seconds:
        started = time.perf_counter()
        fit(path, method)
    return _costs(epoch_seconds[0], started)


def one_epoch_of_gensim(path: Path) -> dict[str, float]:
    """The costs of one epoch by gensim's fastest route, a text file with a session on each line."""
    started = time.perf_counter()
    clicks = pd.read_parquet(path, columns=["session_id", "item_id"])
    corpus = path.with_suffix(".txt")
    separators = np.where(clicks["session_id"].diff(-1) == 0, " ", "\n")
    corpus.write_text("".join(clicks["item_id"].astype("str") + separators))
    model = Word2Vec(
        vector_size=WIDTH,
        window=WINDOW,
        negative=NEGATIVES,
        sample=0,
        shrink_windows=False,
        **GENSIM_SKIP_GRAM,
    )
    model.build_vocab(corpus_file=str(corpus))
    epoch_started = time.perf_counter()
    model.train(corpus_file=str(corpus), total_words=len(clicks), epochs=1)
    return _costs(time.perf_counter() - epoch_started, started)


def als_of_ours(path: Path) -> dict[str, float]:
    """The costs of a fit, from the file to the model."""
    with internals.timing_epochs() as seconds:
        started = time.perf_counter()
        fit(path, EQUAL_ALS)
    return _costs(seconds[0] / ALS_EPOCHS, started)


def als_of_implicit(path: Path) -> dict[str, float]:
    """The same fit by implicit, which also takes three conjugate gradient steps."""
    import threadpoolctl
    from implicit.als import AlternatingLeastSquares

    started, ours = time.perf_counter(), EQUAL_ALS
    clicks = pd.read_parquet(path, columns=["session_id", "item_id"])
    cells = [pd.factorize(clicks[name])[0] for name in clicks]
    counts = csr_matrix((np.ones(len(clicks), np.float32), cells)).sign()
    with threadpoolctl.threadpool_limits(1, "blas"):  # As it advises.
        penalty = internals.als_penalty(ours, counts)
        model = AlternatingLeastSquares(
            ours.width, penalty, 1 + ours.confidence, iterations=ALS_EPOCHS
        )
        epochs_started = time.perf_counter()
        model.fit(counts, show_progress=False)
    return _costs((time.perf_counter() - epochs_started) / ALS_EPOCHS, started)


def _costs(epoch_seconds: float, started: float) -> dict[str, float]:
    seconds = time.perf_counter() - started
    return {"epoch, s": epoch_seconds, "in all, s": seconds, "peak, GB": peak_gigabytes()}


def count_pairs(path: Path) -> int:
    """The pairs that an epoch on this file trains on."""
    clicks = pd.read_parquet(path, columns=["session_id", "item_id"])
    sessions, items = clicks.to_numpy(np.int32).T
    return internals.count_pairs(sessions, items, WINDOW)


def scale(events: int, output: Path) -> None:
    """Time and memory of each on a large generated log."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "clicks.parquet")
        written, hotels = in_fresh_process(write_large_log, path, events)
        print(f"{written:,} generated events, {hotels:,} hotels")
        rows = {
            "listing2vec": in_fresh_process(one_epoch_of_ours, path),
            "gensim": in_fresh_process(one_epoch_of_gensim, path),
            "als": in_fresh_process(als_of_ours, path),
            "implicit": in_fresh_process(als_of_implicit, path),
        }
        print(f"{in_fresh_process(count_pairs, path):,} pairs in an epoch of skip-gram")
    results.publish(output, "scale", pd.DataFrame(rows).T)


def main() -> None:
    """Runs the parts that --only names."""
    output = Path(FLAGS.output)
    for part in FLAGS.only:
        if part == "race":
            race(RealData(Path(FLAGS.data), FLAGS.validation).cities(), output)
        else:
            scale(FLAGS.events, output)


if __name__ == "__main__":
    command_line.define_hotel_flags()
    command_line.define_only(["race", "scale"], "parts")
    flags.DEFINE_integer("events", 10_000_000, "The size of the large log.")
    command_line.run(main)
