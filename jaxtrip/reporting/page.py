"""Puts the sections into one self-contained file."""

from collections.abc import Sequence
from pathlib import Path

import jinja2
import pandas as pd

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.files import PathLike, check_output, replacing
from jaxtrip.core.workdir import description
from jaxtrip.data.labels import read_names
from jaxtrip.data.tables import Source
from jaxtrip.hotels import workdir as hotel_workdir
from jaxtrip.hotels.fitting import load
from jaxtrip.reporting import hotels, trips
from jaxtrip.trips.workdir import Workdir


def write_report(
    workdirs: Sequence[PathLike],
    output: PathLike,
    events: Source | None = None,
    names: Source | None = None,
) -> None:
    """Of runs of trips, or of hotels with perhaps held-out `events` to score them on."""
    paths, output = [Path(own).expanduser() for own in workdirs], Path(output).expanduser()
    kinds = {description(path)["kind"] for path in paths}
    if len(kinds) != 1:
        raise JaxtripError("a report is of trips or of hotels, not of both")
    tables = [
        Path(own)
        for own in (events, names)
        if own is not None and not isinstance(own, pd.DataFrame)
    ]
    kept = [file for path in paths for file in path.rglob("*") if file.suffix != ".html"]
    check_output(output, [*tables, *kept])
    # A report gets passed on, so it names the folders and not where they are.
    titles = [path.resolve().name for path in paths]
    titles = [f"{own} ({n + 1})" if titles.count(own) > 1 else own for n, own in enumerate(titles)]
    runs = dict(zip(titles, paths, strict=True))
    if kinds == {hotel_workdir.KIND}:
        sections = hotels.sections(
            {n: load(own) for n, own in runs.items()}, events, read_names(names)
        )
    elif events is not None:
        raise JaxtripError("a report on trips is of their held-out folds, and takes no events")
    else:
        sections = trips.sections(
            {n: Workdir.open(own) for n, own in runs.items()}, read_names(names)
        )
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True)
    page = templates.get_template("report.html").render(titles=titles, sections=sections)
    with replacing(output) as scratch:
        scratch.write_text(page, "utf-8")
