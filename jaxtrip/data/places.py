"""What is known of the places that trips go to. It is read as a catalogue of hotels is."""

import dataclasses
import hashlib
import itertools

import pandas as pd

from jaxtrip.core.dtypes import TEXT
from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.numerics.hashing import hash_rows
from jaxtrip.core.progress import log, report_count
from jaxtrip.core.vocabulary import Vocabulary
from jaxtrip.data import catalog
from jaxtrip.data.io.cells import category_column, distinct_values, id_column, number_column
from jaxtrip.data.io.headers import Wanted
from jaxtrip.data.io.options import Conventions
from jaxtrip.data.io.tables import Source, Table, read_table
from jaxtrip.data.read_report import ReadReport
from jaxtrip.data.schema import Schema
from jaxtrip.data.stays import Stays

NAME, REGION, LATITUDE, LONGITUDE = "name", "region", "latitude", "longitude"
MAX_ATTRIBUTES = 8
_LONGEST_DESCRIPTION = 80
"""In characters, on average. A longer column is prose, and no place's state or category."""
_REGIONS = ("region", "country", "hotel_country", "state")


@dataclasses.dataclass(frozen=True, eq=False)
class Places:
    """By id, any of name, region, latitude and longitude, and further categories and numbers."""

    frame: pd.DataFrame
    facts: pd.DataFrame
    """Every column of the table under its own name, for rules. The model reads only `frame`."""

    @property
    def categories(self) -> list[str]:
        """The columns of text, but for the name."""
        return [name for name in self.frame.select_dtypes(exclude=float).columns if name != NAME]

    @property
    def numbers(self) -> list[str]:
        """The columns of numbers, but for the coordinates."""
        return [
            name
            for name in self.frame.select_dtypes(float).columns
            if name not in catalog.COORDINATES
        ]

    @property
    def fingerprint(self) -> str:
        """One hash of all that is known."""
        return hashlib.sha256(hash_rows(self.frame.reset_index(names="")).tobytes()).hexdigest()[
            :16
        ]


def read_places(source: Source, stays: Stays) -> Places:
    """Its id is the column that has the items of these stays."""
    visited, spellings = pd.Index(stays.items.cat.categories), _spellings(stays.schema)
    table, id_header, ids = _read(source, stays.schema, Vocabulary(visited))
    roles = {"item": id_header}
    roles |= {role: name for role, names in spellings.items() if (name := table.find(names))}
    if (LATITUDE in roles) != (LONGITUDE in roles):
        table.lacks(LONGITUDE if LATITUDE in roles else LATITUDE)

    facts = catalog.read_facts(table, roles)[[n for n in catalog.COORDINATES if n in roles]]
    if NAME in roles:
        facts[NAME] = id_column(table, roles[NAME])
    if REGION in roles:
        facts[REGION] = category_column(table, roles[REGION])
    attributes = _attributes(
        table, [n for n in table.frame.columns if n not in (*roles.values(), *facts, "")]
    )
    facts = facts.assign(**attributes).sort_index(axis="columns")
    rows = catalog.distinct_rows(table, roles["item"], ids, facts)
    frame = facts.astype(dict.fromkeys(facts.select_dtypes("category"), TEXT))
    index = pd.Index(ids, dtype=TEXT)
    every_column = catalog.every_column(table, [id_header]).set_axis(index).iloc[rows]
    places = Places(frame.set_axis(index).iloc[rows], every_column)

    kinds = {"categorical": places.categories, "numeric": places.numbers}
    further = {
        kind: [name for name in names if name in attributes] for kind, names in kinds.items()
    }
    further["only for rules"] = [*every_column.columns.difference([*roles.values(), *attributes])]
    log.info(
        "%s", ReadReport.of(table, roles | {k: names for k, names in further.items() if names})
    )
    unlisted, new = visited.difference(places.frame.index), places.frame.index.difference(visited)
    counts = f"{len(rows):,} places, of which {len(new):,} have no visit"
    log.info("%s", f"{counts}; {len(unlisted):,} visited ones are not listed")
    return places


def read_place_facts(source: Source, schema: Schema, known: Vocabulary) -> pd.DataFrame:
    """Only `Places.facts`, for a model that is already trained."""
    table, id_header, ids = _read(source, schema, known)
    facts = catalog.every_column(table, [id_header])
    rows = catalog.distinct_rows(table, id_header, ids, facts)
    log.info("%s", ReadReport.of(table, {"item": id_header, "only for rules": list(facts.columns)}))
    report_count((~known.values.isin(ids)).sum(), "%s known places are not listed")
    return facts.set_axis(pd.Index(ids, dtype=TEXT)).iloc[rows]


def descriptions(facts: pd.DataFrame) -> pd.DataFrame:
    """The columns of short text but for the name, each once, and the region first."""
    texts = facts.select_dtypes(exclude=float).drop(columns=NAME, errors="ignore").astype(TEXT)
    kept: dict[str, pd.Series] = {}
    for name in sorted(texts.columns, key=lambda name: name != REGION):
        is_short = texts[name].str.len().mean() <= _LONGEST_DESCRIPTION
        if (is_short or name == REGION) and not any(map(texts[name].equals, kept.values())):
            kept[name] = texts[name]
    return pd.DataFrame(kept, facts.index)


def _spellings(schema: Schema) -> dict[str, tuple[str, ...]]:
    return {
        NAME: (NAME, f"{schema.item}_name", "place_name", "city_name"),
        REGION: (*filter(None, [schema.region]), *_REGIONS),
        **catalog.COORDINATES,
    }


def _read(source: Source, schema: Schema, known: Vocabulary) -> tuple[Table, str, pd.Series]:
    """The table, the header of its ids, and those."""
    expected = [schema.item, "id", "*_id", *itertools.chain(*_spellings(schema).values())]
    conventions = Conventions(vocabularies={"item": known})
    table = read_table(source, Wanted(expected, ["*"], is_main=False), conventions)
    id_header = catalog.find_ids(table, [schema.item], known.values, "place")
    return table, id_header, id_column(table, id_header, known, required=True)


def _attributes(table: Table, columns: list[str]) -> dict[str, pd.Series]:
    """The first few columns that places can have in common, as an address is not."""
    attributes: dict[str, pd.Series] = {}
    table.require(columns)
    for name in columns:
        if len(attributes) == MAX_ATTRIBUTES:
            break
        try:
            texts = distinct_values(table, name)[1]
        except JaxtripError:  # Such as a column of lists. It is reported as not used.
            continue
        texts = texts[texts != ""]
        if len(texts) > 1 and catalog.holds_amounts(name, texts):
            attributes[name] = number_column(table, name)
        elif 1 < len(texts) <= 0.8 * table.frame[name].count():
            attributes[name] = category_column(table, name)
    return attributes
