"""Scores a model beside the baselines, on sessions that it has not seen."""

from absl import flags

from jaxtrip.cli import options
from jaxtrip.cli.hotels import shared


def define_flags(values: flags.FlagValues) -> None:
    shared.define_common_flags(values)
    shared.define_events(values, "The sessions to score.")
    shared.define_test_after(values, "Only later hotels are scored, from each user's history.")


def run(values: flags.FlagValues) -> None:
    report = shared.load_model(values).evaluate(values.events, values.k, values.test_after)
    options.show(values, report.as_json(), report)
