"""What does each part of `--preset=best` add? Validation data only, with paired intervals.

Bookings are scored out of fold at 4. A session log loses a tenth of its sessions, whose every
prefix is scored at 20. Runs are kept under --output, so the script resumes.
"""

import common
import numpy as np
import pandas as pd

import jaxtrip
from jaxtrip.data import challenge
from jaxtrip.data.schema import BOOKINGS, SESSIONS
from jaxtrip.data.tables import read_table

VARIANTS = {
    "no_count_prior": {"count_prior": False},
    "no_revisits": {"revisits": False},
    "no_attention": {"attention": False},
    "no_direct_paths": {"direct_paths": False},
    "no_cosine": {"cosine_scale": 0},
    "constant_rate": {"schedule": "constant"},
    "transformer": {"cell": "transformer"},
}
BOOKING_VARIANTS = {
    "no_ends_trip": {"ends_trip": False},
    "calendar": {"calendar": True},
    "country_head": {"country_head": 0.3},
    "earlier_trips": {"earlier_trips": True},
}
LOG_VARIANTS = {
    "fewer_negatives": {"negatives": 2048},
    "exact_softmax": {"softmax": "exact"},
    "refit": {},
    "two_seeds": {"seed": 1},
}


def session_ranks(log, config, name, arguments):
    ids = pd.factorize(log[SESSIONS.trip], sort=True)[0]
    draws = np.random.default_rng(0).random(ids.max() + 1)[ids]
    train, workdir = log[draws > 1 - 0.9 * arguments.share], arguments.output / name
    model = jaxtrip.train(train, config, refit=name == "refit", workdir=workdir)
    if name == "two_seeds":
        model = jaxtrip.Recommender.load(workdir, arguments.output / "best")
    return model.evaluate(log[draws < 0.1], k=20, targets="all").ranks


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--share", type=float, default=1.0, help="thins a log's training sessions")
    parser.add_argument("--only", nargs="+", help="the variants to run beside best")
    arguments = parser.parse_args()
    source = challenge.file_or_part(arguments.data, challenge.TRAIN)
    log = read_table(source, BOOKINGS.columns + SESSIONS.columns).frame
    is_bookings = BOOKINGS.trip in log
    variants = {"best": {}} | VARIANTS | (BOOKING_VARIANTS if is_bookings else LOG_VARIANTS)
    results = {}
    for name in ["best", *(arguments.only or list(variants)[1:])]:
        config, workdir = jaxtrip.Config.preset("best", **variants[name]), arguments.output / name
        if is_bookings:
            model = jaxtrip.train(arguments.data, config, fold="all", workdir=workdir)
            results[name] = model.out_of_fold().ranks
        else:
            results[name] = session_ranks(log, config, name, arguments)
    best = results["best"]
    ranks = {name: own["model"] for name, own in results.items()}
    ranks |= {name: own for name, own in best.items() if name != "model"}
    table = pd.DataFrame(
        {name: common.compare(own, best["model"]) for name, own in ranks.items()}
    ).T
    figure = common.plot_changes(table[1 : len(results)], "best")
    common.publish(arguments.output, "ablation", table, figure)


if __name__ == "__main__":
    main()
