"""The whole challenge: train ten folds, predict, score, and compare with the leaderboard."""

import common
import pandas as pd

import jaxtrip
from jaxtrip.data.writing import write_table

TEST_TRIPS = 70_662
LEADERBOARD = {"NVIDIA": 0.5939, "Synerise": 0.5780, "Dasou": 0.5741, "the paper": 0.5566}


def main():
    parser = common.parser(__doc__, data="a folder with train, test and ground truth")
    parser.add_argument("--preset", default="best")
    parser.add_argument("--fold", default="all")
    arguments = parser.parse_args()
    data, output, name = arguments.data, arguments.output, f"jaxtrip {arguments.preset}"
    config = jaxtrip.Config.preset(arguments.preset)
    model = jaxtrip.train(data, config, fold=arguments.fold, workdir=output / arguments.preset)
    submission = output / f"submission-{arguments.preset}.csv"
    write_table(jaxtrip.as_submission(model.recommend(data)), submission)
    scored, baselines = jaxtrip.score(submission, data), model.evaluate(data).scores
    rows = {name: (scored["accuracy"], *scored["interval"])}
    rows |= {own: (baselines[own].accuracy, *baselines[own].interval) for own in baselines}
    del rows["model"]
    ours = pd.DataFrame(rows, ["accuracy@4", "from", "to"]).T
    theirs = pd.Series(LEADERBOARD, name="accuracy@4").add_suffix(" (leaderboard)").to_frame()
    table = pd.concat([ours, theirs])
    colours = ["tab:blue"] * len(ours) + ["lightgrey"] * len(theirs)
    axes = table["accuracy@4"].plot.barh(color=colours, xlabel="accuracy@4", figsize=(7, 4))
    axes.invert_yaxis()
    axes.figure.set_layout_engine("constrained")
    common.publish(output, "challenge", table, axes.figure, decimals=4)
    print(
        f"Ours are on the {scored['targets']:,} test trips of {data}. The leaderboard is on the "
        f"challenge's {TEST_TRIPS:,}, and compares only if these are those."
    )


if __name__ == "__main__":
    main()
