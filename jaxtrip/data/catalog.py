"""What is known of hotels apart from events. Every column but the id may be missing."""

import contextlib
import dataclasses
import re
from collections.abc import Container, Hashable, Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from jaxtrip.core.dtypes import TEXT
from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.numerics.sparse import count_pairs, ragged_indices
from jaxtrip.data.io.cells import category_column, distinct_values, id_column, number_column
from jaxtrip.data.io.headers import Wanted
from jaxtrip.data.io.lists import list_column
from jaxtrip.data.io.options import Conventions
from jaxtrip.data.io.tables import Source, Table, read_table
from jaxtrip.data.read_report import ReadReport
from jaxtrip.data.schema import NO_COLUMN, EventColumns, named_columns

_ID = ("item_id", "hotel_id", "listing_id", "id_listing", "id", "hotel")
_AMENITIES = ("amenities", "properties")
_TEXT = {
    "market": ("market", "city", "destination", "neighbourhood_cleansed"),
    "type": ("type", "room_type", "property_type"),
}
COORDINATES = {"latitude": ("latitude", "lat"), "longitude": ("longitude", "lon", "lng", "long")}
_NUMBERS = {
    **COORDINATES,
    "price": ("price",),
    "stars": ("stars", "star_rating"),
    "rating": ("rating", "review_scores_rating"),
}
_CODE = re.compile(r"(^|_)(id|code|key|zip|postcode)$")
"""A header whose numbers are labels, and no amounts."""
_MANY_VALUES = 10_000
_RANGES = {"latitude": (-90, 90), "longitude": (-180, 180), "price": (0, np.inf)}


@dataclasses.dataclass(frozen=True, eq=False)
class Catalog:
    """One row for each hotel, sorted by id."""

    frame: pd.DataFrame
    """Market, type, latitude, longitude, price, stars and rating, by hotel id."""
    amenities: csr_array
    """[hotel, amenity], 1 or 0."""
    amenity_names: pd.Index
    cells: Table | None = None
    """The raw cells, row for row, for rules that name further columns."""
    reading: ReadReport | None = None
    further: pd.DataFrame = dataclasses.field(default_factory=pd.DataFrame)
    """Those of the `others` that can tell what hotels have in common."""
    others: pd.DataFrame = dataclasses.field(default_factory=pd.DataFrame)
    """Every column that has no role, as numbers or text, by hotel id."""
    headers: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """The column of each role."""

    @classmethod
    def empty(cls) -> "Catalog":
        """A catalogue of no hotels."""
        nothing = pd.Index([], dtype=TEXT)
        kinds = dict.fromkeys(_TEXT, TEXT) | dict.fromkeys(_NUMBERS, "float")
        frame = pd.DataFrame(index=nothing, columns=list(kinds)).astype(kinds)
        return cls(frame, csr_array((0, 0), dtype=np.float32), nothing)

    def of(self, hotels: pd.Index) -> "Catalog":
        """One row for each of `hotels`, blank if it is not listed."""
        rows = self.frame.index.get_indexer(hotels)
        listed = np.flatnonzero(rows >= 0)
        choice = count_pairs(listed, rows[listed], (len(hotels), len(self.frame)))
        cells = self.cells.select(rows) if self.cells and len(listed) == len(hotels) else None
        amenities = choice @ self.amenities
        tables = {n: getattr(self, n).reindex(hotels) for n in ("frame", "further", "others")}
        return dataclasses.replace(self, amenities=amenities, cells=cells, reading=None, **tables)

    @property
    def is_described(self) -> np.ndarray:
        """Whether anything is known of each hotel but its market."""
        has_facts = self.frame.drop(columns="market").notna().any(axis=1).to_numpy()
        if len(self.further.columns):
            has_facts = has_facts | self.further.notna().any(axis=1).to_numpy()
        return has_facts | (self.amenities.sum(axis=1) > 0)


def read_catalog(
    source: Source,
    columns: EventColumns | None = None,
    conventions: Conventions | None = None,
    *,
    event_ids: pd.Index | None = None,
    further_columns: Sequence[str] = (),
) -> Catalog:
    """Reads a catalogue.

    Args:
        source: The table.
        columns: The events' columns. The names of the hotel and the market apply here too.
        conventions: The ids and categories that are known, and what was decided before.
        event_ids: The events' hotels. The id is the column that has them, and there must be one.
        further_columns: Are kept as raw cells, if the table has them.
    """
    conventions, named = conventions or Conventions(), named_columns(columns or EventColumns())
    given_ids = [name for name in (named.get("item"), conventions.roles.get("item")) if name]
    spellings = _TEXT | _NUMBERS | {"amenities": _AMENITIES}
    if market := named.get("market"):
        spellings["market"] = () if market == NO_COLUMN else (market, *_TEXT["market"])
    expected = [*given_ids, *_ID, *(name for names in spellings.values() for name in names)]
    table = read_table(source, Wanted(expected, ["*"], is_main=False), conventions)
    roles = {"item": find_ids(table, given_ids, event_ids)}
    for role, usual in spellings.items():
        if name := table.find([header for header in usual if header not in conventions.ignored]):
            roles[role] = name

    known = conventions.vocabularies
    ids = id_column(table, roles["item"], known.get("item"), required=True)
    frame = read_facts(table, roles)
    amenities, names = csr_array((len(ids), 0), dtype=np.float32), pd.Index([], dtype=TEXT)
    if column := roles.get("amenities"):
        lengths, cells = list_column(table, column)
        entries = category_column(cells, column, known.get("amenities")).cat
        hotels, names = ragged_indices(lengths)[0], pd.Index(entries.categories, dtype=TEXT)
        amenities = count_pairs(hotels, entries.codes.to_numpy(), (len(ids), len(names))).sign()
    signature = amenities @ np.random.default_rng(0).random(len(names))
    rows = distinct_rows(table, roles["item"], ids, frame.assign(amenities=signature))
    further = [
        n for n in dict.fromkeys(further_columns) if n in table.frame and n not in roles.values()
    ]
    index = pd.Index(ids, dtype=TEXT)
    others = every_column(table, list(roles.values())).set_axis(index).iloc[rows]
    # A run of format 1 knew no further columns, and must resume as it began.
    shared: list[str] = [
        n
        for n in others.columns
        if not conventions.as_format_1 and _can_be_shared(others[n], n, known)
    ]
    more = {"for the rules": further, "further": shared}
    more["only to filter and show"] = [name for name in others.columns if name not in shared]
    reading = ReadReport.of(table, roles | {role: names for role, names in more.items() if names})
    frame = frame.set_axis(index).iloc[rows]
    cells = table.select(rows)
    return Catalog(frame, amenities[rows], names, cells, reading, others[shared], others, roles)


def _can_be_shared(column: pd.Series, name: Hashable, known: Container[Hashable]) -> bool:
    """Whether it can tell what hotels have in common, as a name or an address cannot."""
    is_shared = column.dtype.kind == "f" or column.nunique() <= 0.8 * column.count()
    return name in known or (is_shared and column.nunique() > 1)


def holds_amounts(header: str, texts: pd.Series) -> bool:
    """Whether a column's distinct, filled cells are numbers, and not labels such as 007."""
    is_number = texts.str.fullmatch(r"[-+\p{Sc} ]*\d[\d.,' e+-]*[\p{Sc}% ]*").mean() > 0.9
    return is_number and not texts.str.match(r"(0\d|\d+-\d)").any() and not _CODE.search(header)


def every_column(table: Table, except_for: Sequence[Hashable]) -> pd.DataFrame:
    """As numbers or as text, row for row. One that is neither, such as of lists, is left out."""
    columns, headers = {}, table.frame.columns
    for name in headers.drop_duplicates(keep=False).drop([*except_for, ""], errors="ignore"):
        with contextlib.suppress(JaxtripError):
            texts = distinct_values(table, name)[1]
            is_coordinate = any(name in names for names in COORDINATES.values())
            with contextlib.suppress(JaxtripError):
                if holds_amounts(name, texts[texts != ""]):
                    columns[name] = number_column(table, name, small=is_coordinate)
                    continue
            read = category_column if len(texts) < _MANY_VALUES else id_column  # It is faster.
            columns[name] = read(table, name, table.conventions.vocabularies.get(name)).astype(TEXT)
    return pd.DataFrame(columns, pd.RangeIndex(len(table.frame)))


def distinct_rows(table: Table, column: str, ids: pd.Series, facts: pd.DataFrame) -> np.ndarray:
    """One row for each id, in their order. An id may be repeated only with the same facts."""
    is_repeat = facts.assign(**{"(id)": ids}).duplicated()
    table.refuse(ids.duplicated() & ~is_repeat, column, "is listed twice, with different facts")
    table.count_set_aside("repeated", is_repeat.sum(), "rows that repeat another")
    return ids[~is_repeat].sort_values().index.to_numpy()


def find_ids(
    table: Table, given: Sequence[str], event_ids: pd.Index | None, noun: str = "hotel"
) -> str:
    """A named column; or else the first, usual names before others, that has the events' items."""
    named, headers = table.find(given), list(table.frame.columns)
    candidates, others = [named] if named else [name for name in _ID if name in headers], []
    if event_ids is not None and not named:
        # All of a table of places is loaded, and its ids are often names.
        endings = ("_id", "code", "key") if noun == "hotel" else ""
        others = [name for name in headers if name not in _ID and name.endswith(endings)]
    if not candidates and not others:
        table.lacks(
            f"for the {noun}, such as {' or '.join(_ID[:3])}", ": name it with --item_column"
        )
    if event_ids is None:
        return candidates[0]
    shared = {}
    for name in (*candidates, *others):
        with contextlib.suppress(JaxtripError):  # It will be reported if the column is chosen.
            ids = id_column(table, name)
            if name in candidates or ids.is_unique:
                shared[name] = int(event_ids.isin(ids.cat.categories).sum())
    if best := max(shared.values(), default=0):
        return next(name for name, count in shared.items() if count >= best / 2)
    name = (candidates or others)[0]
    example = id_column(table, name, required=True).iloc[0]
    raise JaxtripError(
        f"{table.name} has none of the events' {noun}s: its {name} has {example[:60]!r}, and the "
        f"events have {event_ids[0][:60]!r}"
    )


def read_facts(table: Table, roles: dict[str, str]) -> pd.DataFrame:
    """The columns of a `Catalog.frame`, row for row. Those without a role are missing."""
    frame = Catalog.empty().frame.reindex(pd.RangeIndex(len(table.frame)))
    for fact, column in roles.items():
        if fact in _TEXT:
            known = table.conventions.vocabularies.get(fact)
            frame[fact] = category_column(table, column, known).astype(TEXT)
        elif fact in _NUMBERS:
            frame[fact] = number_column(table, column, small=fact != "price")
        if fact in _RANGES:
            least, most = _RANGES[fact]
            is_outside = (frame[fact] < least) | (frame[fact] > most)
            table.refuse(is_outside, column, f"is outside {least} to {most}")
    return frame
