"""Shows how a table is read, before any training."""

import contextlib
import dataclasses
from collections.abc import Mapping

import numpy as np
import pandas as pd

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.score_tables import as_html
from jaxtrip.data import challenge
from jaxtrip.data.io.tables import Source, Table
from jaxtrip.data.io.times import time_column
from jaxtrip.data.places import read_places
from jaxtrip.data.read_report import ReadReport
from jaxtrip.data.schema import Columns
from jaxtrip.data.stays import ORDER, read_stays

ROWS_SHOWN = 8


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Inspection:
    """How a table is read. Printing it gives the text of `jaxtrip inspect`.

    Attributes:
        rows: How many are kept.
        sessions: How many trips or sessions those form.
        items: How many distinct cities or hotels they have.
        markets: How many markets, or None for trips.
        first: The earliest time, in ISO format and UTC, or None if the table has no times.
        last: The latest.
        lengths: The shortest, median and longest session in rows, and how many have a single row.
        head: The first rows, as they were understood and ordered.
        reading: The `roles`, the `unused` columns, the `formats` that were decided, the rows
            `set_aside` by reason, and the number of `ties`.
        details: Further counts, such as of each action.
        catalog_reading: Like `reading`, for a catalogue.

    Example:
        >>> jaxtrip.inspect(world.train).as_json()["roles"]["item"]
        'city_id'
    """

    rows: int
    sessions: int
    items: int
    markets: int | None
    first: str | None
    last: str | None
    lengths: Mapping[str, float]
    head: pd.DataFrame
    reading: ReadReport
    details: Mapping[str, Mapping[str, int]]
    catalog_reading: ReadReport | None = None

    def as_json(self) -> dict[str, object]:
        """The figures that `--json` prints.

        Returns:
            The counts and times, and `roles`, `unused`, `formats`, `set_aside` and `ties`.

        Example:
            >>> jaxtrip.inspect(world.train).as_json()["set_aside"]
            {}
        """
        markets = {} if self.markets is None else {"markets": self.markets}
        return {
            "rows": self.rows,
            "sessions": self.sessions,
            "items": self.items,
            **markets,
            "first": self.first,
            "last": self.last,
            "lengths": self.lengths,
            "ties": self.reading.ties,
            "roles": self.reading.roles,
            "unused": self.reading.unused,
            "formats": self.reading.formats,
            "set_aside": dict(self.reading.set_aside),
            **self.details,
            **({"catalog_roles": self.catalog_reading.roles} if self.catalog_reading else {}),
        }

    def __repr__(self) -> str:
        lines = [f"{name:<11}{fact}" for name, fact in self._facts().items()]
        head = self.head.astype(object).fillna("").to_string(index=False, max_colwidth=30)
        return "\n".join([*self._readings(), "", *lines, "", head])

    def _repr_html_(self) -> str:
        return as_html(*self._readings(), pd.Series(self._facts()).to_frame(""), self.head)

    def _readings(self) -> list[str]:
        return "\n".join(map(str, filter(None, [self.reading, self.catalog_reading]))).split("\n")

    def _facts(self) -> dict[str, str]:
        counts = {"rows": self.rows, "sessions": self.sessions, "items": self.items}
        if self.markets is not None:
            counts["markets"] = self.markets
        lengths = "{shortest:,} to {longest:,} rows, median {median:g}; of one row {single:,}"
        return {
            "kept": _counted(counts),
            "times": f"{self.first} to {self.last}" if self.first else "none",
            "lengths": lengths.format(**self.lengths),
            "ties": f"{self.reading.ties:,}",
            "set aside": _counted(self.reading.set_aside),
            **{name: _counted(counts) for name, counts in self.details.items()},
        }


def inspect(
    data: Source, columns: Columns | None = None, places: Source | None = None
) -> Inspection:
    """Reads a table of trips as `train` would, without training and without JAX.

    Args:
        data: A frame or file of stays, or a folder of the challenge's files.
        columns: Those that do not have their usual names.
        places: A table of the items, as for `train`.

    Returns:
        The roles, counts, times and first rows, to print.

    Example:
        >>> print(jaxtrip.inspect(world.train))
        columns of the frame: session: utrip_id; item: city_id; ...
    """
    source = challenge.file_or_part(data, challenge.TRAIN)
    stays = read_stays(source, columns)
    times = stays.frame[list(stays.order_columns)]
    if not len(_extremes(times)):
        times = stays.frame[list(stays.schema.dates)]
    head = stays.frame[:ROWS_SHOWN].rename(columns={ORDER: f"({stays.reading.roles.get('order')})"})
    details = {"concealed": {"stays": int(stays.concealed.sum())}} if stays.concealed.any() else {}
    if places is not None:
        details["places"] = {"listed": len(read_places(places, stays).frame)}
    return summarise(stays.reading, stays.lengths, stays.items, times, head, details)


def summarise(
    reading: ReadReport,
    lengths: np.ndarray,
    items: pd.Series,
    times: pd.DataFrame,
    head: pd.DataFrame,
    details: Mapping[str, Mapping[str, int]],
    markets: int | None = None,
    catalog_reading: ReadReport | None = None,
) -> Inspection:
    """The inspection of trips or of hotel events."""
    extremes = _extremes(times)
    first, last = (
        f"{time.isoformat()}Z" if len(extremes) else None for time in extremes.agg(["min", "max"])
    )
    sizes = {
        "shortest": int(lengths.min()),
        "median": float(np.median(lengths)),
        "longest": int(lengths.max()),
        "single": int((lengths == 1).sum()),
    }
    rows, sessions = int(lengths.sum()), len(lengths)
    return Inspection(
        rows,
        sessions,
        items.nunique(),
        markets,
        first,
        last,
        sizes,
        head,
        reading,
        details,
        catalog_reading,
    )


def _extremes(times: pd.DataFrame) -> pd.Series:
    """The first and last time of each column, unless its numbers are steps and not epochs."""
    ends = pd.Series([*times.min(), *times.max()]).dropna()
    if ends.dtype.kind in "iuf":
        with contextlib.suppress(JaxtripError):
            return time_column(Table("", ends.to_frame("time")), "time")
        ends = ends[:0]
    return ends.astype("datetime64[us]")


def _counted(counts: Mapping[str, int]) -> str:
    words = (f"{name.replace('_', ' ')} {count:,}" for name, count in counts.items())
    return ", ".join(words) or "none"
