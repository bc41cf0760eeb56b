"""Writes one HTML file that shows what a run has learned."""

from absl import flags

from jaxtrip.cli import options
from jaxtrip.core.extras import requires_extra


def define_flags(values: flags.FlagValues) -> None:
    options.define_paths(values, "workdir", "A run of trips or hotels. Repeat it to compare.")
    options.define_path(values, "output", "By default report.html.", required=False)
    events = (
        "For hotels, unseen sessions to score. By default, a tenth of a run's own are held back."
    )
    options.define_path(values, "events", events, required=False)
    options.define_path(values, "names", "A table of the items' id and name.", required=False)
    options.define_json(values)


def run(values: flags.FlagValues) -> None:
    with requires_extra("report", "a report"):
        from jaxtrip.reporting.page import write_report

    output = values.output or "report.html"
    write_report(values.workdir, output, events=values.events, names=values.names)
    options.show(values, {"output": str(output)}, f"Wrote {output}.")
