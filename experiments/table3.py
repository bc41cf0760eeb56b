"""Do the paper's design choices matter? Its Table 3, with the published figures beside ours.

Many-to-one has no prefixes to correct for, so it ignores the weights and twelve runs are distinct.
"""

import common
import pandas as pd

PUBLISHED = {  # Accuracy@4 on the full challenge data: unweighted, and weighted.
    ("many_to_many", "gru", True): (52.02, 51.96),
    ("many_to_many", "gru", False): (50.94, 51.19),
    ("many_to_many", "lstm", True): (51.66, 51.25),
    ("many_to_many", "lstm", False): (51.61, 51.28),
    ("many_to_one", "gru", True): (50.48, 50.64),
    ("many_to_one", "gru", False): (49.96, 50.05),
    ("many_to_one", "lstm", True): (50.26, 50.78),
    ("many_to_one", "lstm", False): (50.71, 50.17),
}


def main():
    parser = common.parser(__doc__)
    common.add_training_flags(parser, fold="0")
    arguments = parser.parse_args()
    reference, rows = common.out_of_fold_ranks(arguments), {}
    for (mode, cell, tied), figures in PUBLISHED.items():
        for weighting, published in zip(("none", "share"), figures, strict=True):
            used = weighting if mode == "many_to_many" else "none"
            ranks = common.out_of_fold_ranks(
                arguments, mode=mode, cell=cell, tied=tied, weighting=used
            )
            name = f"{mode} {cell} {'un' * (not tied)}tied{', weighted' * (weighting != 'none')}"
            rows[name] = {"published": published} | common.compare(
                ranks["model"], reference["model"]
            )
    rows["transition counts"] = common.compare(reference["transitions"], reference["model"])
    table = pd.DataFrame(rows).T
    figure = common.plot_changes(table, "the first")
    published = table["published"] - table["published"].iloc[0]
    figure.axes[0].plot(published, table.index, "x", label="published")
    figure.axes[0].legend()
    common.publish(arguments.output, "table3", table, figure)


if __name__ == "__main__":
    main()
