"""Does weighting still hurt once batches are no longer sorted by length? The paper left it open."""

import common
import pandas as pd


def main():
    parser = common.parser(__doc__)
    common.add_training_flags(parser, fold="0")
    arguments, rows = parser.parse_args(), {}
    for batching in ("sorted", "mixed"):
        plain = common.out_of_fold_ranks(arguments, batching=batching)["model"]
        for weighting in ("none", "share", "inverse"):
            ranks = common.out_of_fold_ranks(arguments, batching=batching, weighting=weighting)
            rows[f"{batching}, {weighting}"] = common.compare(ranks["model"], plain)
    table = pd.DataFrame(rows).T
    common.publish(arguments.output, "weighting", table, common.plot_changes(table, "no weighting"))


if __name__ == "__main__":
    main()
