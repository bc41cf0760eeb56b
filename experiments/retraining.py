"""How much time does --init_from save at equal accuracy? On a session log whose ids follow time.

The last twentieth of the sessions is scored. Of the rest, the last tenth is what has come in since
the earlier run.
"""

import json
import time

import common
import numpy as np
import pandas as pd

import jaxtrip
from jaxtrip.data.schema import SESSIONS
from jaxtrip.data.tables import read_table


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--share", type=float, default=1.0, help="keeps only the latest sessions")
    arguments = parser.parse_args()
    log = read_table(arguments.data, SESSIONS.columns).frame
    age = 1 - pd.to_numeric(log[SESSIONS.trip]).rank(method="dense", pct=True)
    age = age / arguments.share
    old, whole, test = log[age.between(0.145, 1)], log[age.between(0.05, 1)], log[age < 0.05]
    best, earlier = jaxtrip.Config.preset("best"), arguments.output / "earlier"
    runs = {
        "earlier": (old, best, None),
        "from scratch": (whole, best, None),
        "init_from": (whole, None, earlier),
    }
    ranks, seconds = {}, {}
    for name, (data, config, source) in runs.items():
        workdir, started = arguments.output / name.replace(" ", "_"), time.perf_counter()
        model = jaxtrip.train(data, config, init_from=source, refit=False, workdir=workdir)
        if not (timing := workdir / "seconds.json").exists():
            timing.write_text(json.dumps(time.perf_counter() - started))
        seconds[name] = json.loads(timing.read_text()), model.workdir.config.epochs
        ranks[name] = model.evaluate(test, k=20, targets="all").ranks["model"]
    table = pd.DataFrame(
        {n: common.compare(own, ranks["from scratch"]) for n, own in ranks.items()}
    ).T
    table[["seconds", "epochs"]] = np.array(list(seconds.values()))
    common.publish(arguments.output, "retraining", table, common.plot_changes(table, "scratch"))


if __name__ == "__main__":
    main()
