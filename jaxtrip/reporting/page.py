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
from jaxtrip.reporting import hotels, trips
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
        workdirs: A list of trained runs, all of trips or all of hotels.
        output: The file to write, whose name ends in .html.
        events: For hotels, a frame or file of held-out sessions to score the runs on. Trips are
            always scored out of fold.
        names: A frame or file with each item's `id` and `name`, to show in place of ids.

    Example:
        >>> from jaxtrip.reporting.page import write_report
        >>> write_report(["runs/mine"], "report.html")
    """
    paths = [Path(workdir).expanduser() for workdir in workdirs]
    output = Path(output).expanduser()
    kinds = {read_description(path)["kind"] for path in paths}
    if len(kinds) != 1:
        raise JaxtripError("a report is of trips or of hotels, not of both")
    check_output(output, [events, names], stored_marks(paths))
    require_suffix(output, (".html", ".htm"))

    titles = _titles(paths)
    if kinds == {"hotels"}:
        models = {title: load_hotels(path) for title, path in zip(titles, paths, strict=True)}
        sections = hotels.sections(models, events, read_names(names))
    elif events is not None:
        raise JaxtripError("a report on trips is of their held-out folds, and takes no events")
    else:
        runs = {title: Workdir.open(path) for title, path in zip(titles, paths, strict=True)}
        sections = trips.sections(runs, read_names(names))

    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True)
    page = templates.get_template("report.html").render(titles=titles, sections=sections)
    write_bytes(output, lambda file: file.write(page.encode()))


def _titles(workdirs: Sequence[Path]) -> list[str]:
    """Each folder's name, numbered if it repeats. A report gets passed on, so it shows no path."""
    names = [path.resolve().name for path in workdirs]
    return [
        f"{name} ({number})" if names.count(name) > 1 else name
        for number, name in enumerate(names, start=1)
    ]
