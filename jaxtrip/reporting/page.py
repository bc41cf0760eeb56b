"""Puts the sections into one self-contained file."""

from collections.abc import Sequence
from pathlib import Path

import jinja2

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.files import PathLike
from jaxtrip.core.progress import phase
from jaxtrip.core.runs.outputs import check_output, stored_marks
from jaxtrip.core.runs.workdir import read_description
from jaxtrip.data.io.tables import Source
from jaxtrip.data.io.writing import require_suffix, write_bytes
from jaxtrip.data.names import read_names
from jaxtrip.hotels import load as load_hotels
from jaxtrip.reporting import embedding_map, hotels, trips
from jaxtrip.reporting.runs import MOST_RUNS, ReportedRun, RunName, Scored, cohorts, pairs
from jaxtrip.reporting.sections import sections
from jaxtrip.reporting.verdicts import comparisons, verdict_on
from jaxtrip.trips.workdir import Workdir


@phase("drawing the report")
def write_report(
    workdirs: Sequence[PathLike],
    output: PathLike,
    events: Source | None = None,
    names: Source | None = None,
) -> None:
    """Writes one HTML file that shows what some runs have learned, side by side.

    It needs the `report` extra. The file loads nothing from the network.

    Args:
        workdirs: A list of up to ten trained runs, all of trips or all of hotels.
        output: The file to write, whose name ends in .html.
        events: For hotels, a frame or file of unseen sessions to score the runs on. Without, each
            is fitted again with its latest events held back. Trips are scored out of fold.
        names: A frame or file with each item's `id` and `name`, to show in place of ids.

    Example:
        >>> from jaxtrip.reporting.page import write_report
        >>> write_report(["runs/mine"], "report.html")
    """
    paths = [Path(workdir).expanduser() for workdir in workdirs]
    output = Path(output).expanduser()
    if not 0 < len(paths) <= MOST_RUNS:
        raise JaxtripError(f"a report takes 1 to {MOST_RUNS} workdirs, not {len(paths)}")
    kinds = {read_description(path)["kind"] for path in paths}
    if len(kinds) != 1:
        raise JaxtripError("a report is of trips or of hotels, not of both")
    check_output(output, [events, names], stored_marks(paths))
    require_suffix(output, (".html", ".htm"))

    named, item_names = dict(zip(_run_names(paths), paths, strict=True)), read_names(names)
    if kinds == {"hotels"}:
        models = {name: load_hotels(path) for name, path in named.items()}
        runs = [hotels.reported_run(*run, events, item_names) for run in models.items()]
    elif events is not None:
        raise JaxtripError("a report on trips is of their held-out folds, and takes no events")
    else:
        runs = trips.reported_runs({n: Workdir.open(p) for n, p in named.items()}, item_names)
    page = _render(runs)
    write_bytes(output, lambda file: file.write(page.encode()))


def _render(runs: Sequence[ReportedRun]) -> str:
    scored = {run.name: run.scored for run in runs if isinstance(run.scored, Scored)}
    for cohort in cohorts(scored):
        scored |= cohort
    paired = pairs(scored)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""), autoescape=True, trim_blocks=True
    )
    return templates.get_template("report.html").render(
        runs=runs,
        verdicts={run.name: verdict_on(scored.get(run.name, run.scored)) for run in runs},
        comparisons=comparisons(scored, paired),
        sections=sections(runs, scored, paired),
        map_size=embedding_map.SIZE,
    )


def _run_names(workdirs: Sequence[Path]) -> list[RunName]:
    """By each folder's own name. A report gets passed on, so it shows no path."""
    return [
        RunName(path.resolve().name, number if len(workdirs) > 1 else None)
        for number, path in enumerate(workdirs)
    ]
