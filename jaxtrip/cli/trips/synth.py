"""Generates bookings of the challenge's shape, for tests of speed and scale."""

from absl import flags

import jaxtrip
from jaxtrip.cli import options

USES_JAX = False


def define_flags(values: flags.FlagValues) -> None:
    options.define_path(values, "output", "The folder for train, test and ground truth.")
    flags.DEFINE_float("scale", 1.0, "The size, where 1 is the challenge's.", flag_values=values)
    flags.DEFINE_integer("seed", 0, "The same seed gives the same files.", flag_values=values)
    options.define_json(values)


def run(values: flags.FlagValues) -> None:
    data = jaxtrip.generate(values.scale, values.seed)
    data.write(values.output)
    figures = {
        "output": str(values.output),
        "train_stays": len(data.train),
        "test_stays": len(data.test),
        "cities": data.train["city_id"].nunique(),
    }
    text = (
        "Wrote generated data to {output}: {train_stays:,} train stays, {test_stays:,} test stays, "
        "{cities:,} cities.\nIt is for speed and scale, and says nothing of accuracy on real trips."
    )
    options.show(values, figures, text.format(**figures))
