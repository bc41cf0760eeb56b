"""Do the paper's design choices matter? Its Table 3, with the published figures beside ours.

Each row is a file under flags/. Many-to-one has no prefixes to correct for, so it ignores the
weighting, and twelve of the sixteen runs are distinct.
"""

import pandas as pd
from absl import flags

import jaxtrip
from experiments import command_line, results
from experiments.paper import runs
from jaxtrip.core.runs.devices import compilation_cache

PUBLISHED = {
    "many_to_many/gru_tied": 52.02,
    "many_to_many/gru_tied_weighted": 51.96,
    "many_to_many/gru_untied": 50.94,
    "many_to_many/gru_untied_weighted": 51.19,
    "many_to_many/lstm_tied": 51.66,
    "many_to_many/lstm_tied_weighted": 51.25,
    "many_to_many/lstm_untied": 51.61,
    "many_to_many/lstm_untied_weighted": 51.28,
    "many_to_one/gru_tied": 50.48,
    "many_to_one/gru_tied_weighted": 50.64,
    "many_to_one/gru_untied": 49.96,
    "many_to_one/gru_untied_weighted": 50.05,
    "many_to_one/lstm_tied": 50.26,
    "many_to_one/lstm_tied_weighted": 50.78,
    "many_to_one/lstm_untied": 50.71,
    "many_to_one/lstm_untied_weighted": 50.17,
}
"""The paper's accuracy@4 in percent, by flag file."""
REFERENCE = "many_to_many/gru_tied"


def row_label(config: jaxtrip.Config) -> str:
    """Such as "many_to_many gru tied, weighted"."""
    tying = "tied" if config.tied else "untied"
    label = f"{config.mode} {config.cell} {tying}"
    return label if config.weighting == "none" else f"{label}, weighted"


def make_table(trainer: runs.Trainer) -> pd.DataFrame:
    """Trains every row, and compares it and the transition counts with the first."""
    reference = trainer.out_of_fold_ranks(runs.read_config(REFERENCE))
    rows = {}
    for name, published in PUBLISHED.items():
        config = runs.read_config(name)
        scores = results.compare(trainer.out_of_fold_ranks(config)["model"], reference["model"])
        rows[row_label(config)] = {"published": published} | scores
    rows["transition counts"] = results.compare(reference["transitions"], reference["model"])
    return pd.DataFrame(rows).T


@compilation_cache()
def main() -> None:
    """Writes the table, and plots our changes beside the published ones."""
    trainer = runs.Trainer.from_flags(flags.FLAGS)
    table = make_table(trainer)
    figure = results.plot_changes(table, "the first")
    accuracy_axes = figure.axes[0]
    published_changes = table["published"] - PUBLISHED[REFERENCE]
    accuracy_axes.plot(published_changes, table.index, "x", label="published")
    accuracy_axes.legend()
    results.publish(trainer.output, "table3", table, figure)


if __name__ == "__main__":
    command_line.define_training_flags(jaxtrip.Config().epochs)
    command_line.run(main)
