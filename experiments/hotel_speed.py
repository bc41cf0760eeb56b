"""Is listing2vec faster than gensim? To gensim's best on real data, and on a large generated log.

Every fit is a fresh process with no cache of compilations. Imports are not timed.
"""

import concurrent.futures
import multiprocessing
import os
import resource
import tempfile
import time
from pathlib import Path

import common
import hotel_common as shared
import numpy as np
import pandas as pd
from gensim.models import Word2Vec

from jaxtrip import hotels
from jaxtrip.hotels import descent, fitting, sampling

TUNED = {"vector_size": 64, "window": 10, "negative": 20}
SKIP_GRAM = {"sg": 1, "min_count": 1, "workers": os.cpu_count(), "seed": 0}


def apart(function, *arguments):
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return fresh.submit(function, *arguments).result()


def ours(train, test, epochs):
    started = time.perf_counter()
    model = fitting.fit(train, hotels.Listing2Vec(epochs=epochs))
    return time.perf_counter() - started, model.evaluate(test).ranks["model"]


def gensim(train, test, epochs):
    # It takes integer tokens for row numbers.
    train, test = (own.astype({"item_id": "str"}) for own in (train, test))
    sessions = train.sort_values("step").groupby("session_id")["item_id"].agg(list).tolist()
    started = time.perf_counter()
    model = Word2Vec(sessions, epochs=epochs, **TUNED, **SKIP_GRAM)
    seconds, counts = time.perf_counter() - started, train["item_id"].value_counts().sort_index()

    def score(known, offered):
        given, rivals = ([model.wv.key_to_index[h] for h in own] for own in (known, offered))
        inputs, outputs = model.wv.vectors, model.syn1neg
        both = outputs[rivals] @ inputs[given].mean(0) + inputs[rivals] @ outputs[given].mean(0)
        return both / 2 + 0.75 * np.log(counts[offered].to_numpy())

    markets = pd.concat([train, test]).groupby("item_id")["market"].first()
    asked = shared.questions(test, "session_id", "item_id", "step")
    return seconds, shared.peer_ranks(asked, counts, markets, score)


def race(arguments):
    runs = [(gensim, n) for n in (20, 40, 60, 90)] + [(ours, n) for n in (1, 2, 4, 8)]
    results = {
        f"{fit.__name__}, {n} epochs": apart(fit, *shared.cities(arguments), n) for fit, n in runs
    }
    ranks, seconds = ({name: own[part] for name, own in results.items()} for part in (1, 0))
    shared.publish(arguments, "race", ranks, "gensim, 60 epochs", seconds=pd.Series(seconds))


def write_large(path, events):
    world = hotels.HotelWorld(markets=events // 5000, hotels_per_market=600, sessions=events // 5)
    clicks = world.clicks.drop(columns=["user_id", "brand"])
    clicks.to_parquet(path)
    return len(clicks), clicks["item_id"].nunique()


def large_fit(path, is_ours):
    """One epoch at Airbnb's settings: 32 wide, window 5, ten negatives."""
    if is_ours:
        config, run = (
            hotels.Listing2Vec(
                width=32, window=5, epochs=1, negatives=5, market_negatives=5, booked_context=False
            ),
            descent.Epochs.run,
        )
        spans = []

        def timed(*arguments):
            spans.append(time.perf_counter())
            return run(*arguments), spans.append(time.perf_counter())

        descent.Epochs.run = lambda *arguments: timed(*arguments)[0]
        started = time.perf_counter()
        fitting.fit(path, config)
        epoch = spans[1] - spans[0]
    else:
        started = time.perf_counter()
        clicks = pd.read_parquet(path, columns=["session_id", "item_id"])
        text = path.with_suffix(".txt")
        ends = np.where(clicks["session_id"].diff(-1) == 0, " ", "\n")
        text.write_text("".join(clicks["item_id"].astype("str") + ends))
        model = Word2Vec(
            vector_size=32, window=5, negative=10, sample=0, shrink_windows=False, **SKIP_GRAM
        )
        model.build_vocab(corpus_file=str(text))
        epoch = -time.perf_counter()
        model.train(corpus_file=str(text), total_words=len(clicks), epochs=1)
        epoch += time.perf_counter()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return {"epoch, s": epoch, "in all, s": time.perf_counter() - started, "peak, GB": peak}


def count_pairs(path):
    clicks = pd.read_parquet(path, columns=["session_id", "item_id"]).to_numpy(np.int32)
    return sum(
        len(own.centres) for own in sampling.window_pairs(*clicks.T, np.ones(len(clicks)), 5)
    )


def scale(arguments):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "clicks.parquet")
        print(
            "{:,} generated events, {:,} hotels".format(*apart(write_large, path, arguments.events))
        )
        table = pd.DataFrame(
            {name: apart(large_fit, path, name == "ours") for name in ("ours", "gensim")}
        ).T
        table["million pairs/s"] = apart(count_pairs, path) / table["epoch, s"] / 1e6
    common.publish(arguments.output, "scale", table)


def main():
    parser = shared.parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=["race", "scale"], default=["race", "scale"])
    parser.add_argument("--events", type=int, default=10_000_000)
    arguments = parser.parse_args()
    for name in arguments.only:
        {"race": race, "scale": scale}[name](arguments)


if __name__ == "__main__":
    main()
