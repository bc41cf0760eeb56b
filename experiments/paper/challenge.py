"""The whole challenge: train ten folds, predict, score, and compare with the leaderboard."""

from pathlib import Path

import pandas as pd
from absl import flags

import jaxtrip
from experiments import command_line, results
from jaxtrip.core.runs.devices import compilation_cache
from jaxtrip.trips.config import PRESETS

FLAGS = flags.FLAGS
TEST_TRIPS = 70_662
LEADERBOARD = {"NVIDIA": 0.5939, "Synerise": 0.5780, "Dasou": 0.5741, "the paper": 0.5566}


@compilation_cache()
def main() -> None:
    """Writes a submission, and its accuracy beside the baselines' and the leaderboard's."""
    data, output, preset = Path(FLAGS.data), Path(FLAGS.output), FLAGS.preset
    model = jaxtrip.train(data, preset, fold=FLAGS.fold, workdir=output / preset)
    submission = output / f"submission-{preset}.csv"
    jaxtrip.as_submission(model.recommend(data)).to_csv(submission, index=False)

    scored = jaxtrip.score(submission, data)
    rows = {f"jaxtrip {preset}": (scored["accuracy"], *scored["interval"])}
    for name, scores in model.evaluate(data).scores.items():
        if name != "model":
            rows[name] = scores.accuracy, *scores.interval
    ours = pd.DataFrame(rows, ["accuracy@4", "from", "to"]).T
    theirs = pd.Series(LEADERBOARD, name="accuracy@4").add_suffix(" (leaderboard)").to_frame()
    table = pd.concat([ours, theirs])

    colours = ["tab:blue"] * len(ours) + ["lightgrey"] * len(theirs)
    axes = table["accuracy@4"].plot.barh(color=colours, xlabel="accuracy@4", figsize=(7, 4))
    axes.invert_yaxis()
    axes.figure.set_layout_engine("constrained")
    results.publish(output, "challenge", table, axes.figure, decimals=4)
    print(
        f"Ours are on the {scored['targets']:,} test trips of {data}. The leaderboard is on the "
        f"challenge's {TEST_TRIPS:,}, and compares only if these are those."
    )


if __name__ == "__main__":
    command_line.define_data_and_output("A folder with train, test and ground truth.")
    flags.DEFINE_enum("preset", "best", list(PRESETS), "The model to train.")
    flags.DEFINE_string("fold", "all", "Which of the ten folds to train: 3, 0,1 or all.")
    command_line.run(main)
