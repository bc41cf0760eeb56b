"""Scores a file of predictions against the ground truth."""

from absl import flags

import jaxtrip
from jaxtrip.cli import options

USES_JAX = False


def define_flags(values: flags.FlagValues) -> None:
    options.define_path(values, "predictions", "A table of utrip_id, city_id_1, city_id_2, ...")
    options.define_path(values, "truth", "A table of utrip_id and city_id.")
    options.define_json(values)


def run(values: flags.FlagValues) -> None:
    figures = jaxtrip.score(values.predictions, values.truth)
    lines = [
        "accuracy@{k} {accuracy:.4f} (95% interval {interval[0]:.4f} to {interval[1]:.4f}), "
        "MRR@{k} {mrr:.4f}, on {targets:,} trips"
    ]
    if figures["without_prediction"]:
        lines.append("{without_prediction:,} trips have no prediction and count as misses.")
    if figures["without_truth"]:
        lines.append("{without_truth:,} predictions have no truth and are left out.")
    options.show(values, figures, "\n".join(lines).format(**figures))
