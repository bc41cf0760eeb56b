"""Does weighting still hurt once batches are no longer sorted by length? The paper left it open."""

import pandas as pd
from absl import flags

import jaxtrip
from experiments import command_line, results
from experiments.paper import runs
from jaxtrip.core.runs.devices import compilation_cache


@compilation_cache()
def main() -> None:
    """Compares each weighting with none, under both kinds of batching."""
    trainer = runs.Trainer.from_flags(flags.FLAGS)
    rows = {}
    for batching in ("sorted", "mixed"):
        ranks = {}
        for weighting in ("none", "share", "inverse"):
            config = jaxtrip.Config(batching=batching, weighting=weighting)
            ranks[weighting] = trainer.out_of_fold_ranks(config)["model"]
            rows[f"{batching}, {weighting}"] = results.compare(ranks[weighting], ranks["none"])
    table = pd.DataFrame(rows).T
    results.publish(trainer.output, "weighting", table, results.plot_changes(table, "no weighting"))


if __name__ == "__main__":
    command_line.define_training_flags(jaxtrip.Config().epochs)
    command_line.run(main)
