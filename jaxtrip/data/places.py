"""What is known of the places that trips go to. It is read as a catalogue of hotels is."""

import dataclasses
import hashlib
import re

import pandas as pd

from jaxtrip.core.dtypes import TEXT
from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.numerics.hashing import hash_rows
from jaxtrip.core.progress import log
from jaxtrip.data import catalog
from jaxtrip.data.io.cells import category_column, distinct_values, id_column, number_column
from jaxtrip.data.io.headers import Wanted
from jaxtrip.data.io.options import Conventions
from jaxtrip.data.io.tables import Source, Table, read_table
from jaxtrip.data.read_report import ReadReport
from jaxtrip.data.stays import Stays

NAME, REGION, LATITUDE, LONGITUDE = "name", "region", "latitude", "longitude"
MAX_ATTRIBUTES = 8
_REGIONS = ("region", "country", "hotel_country", "state")
_CODE = re.compile(r"(^|_)(id|code|key|zip|postcode)$")
"""A header whose numbers are labels, and no amounts."""


@dataclasses.dataclass(frozen=True, eq=False)
class Places:
    """By id, any of name, region, latitude and longitude, and further categories and numbers."""

    frame: pd.DataFrame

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
    item, visited = stays.schema.item, pd.Index(stays.items.cat.categories)
    spellings = {
        NAME: (NAME, f"{item}_name", "place_name", "city_name"),
        REGION: (*filter(None, [stays.schema.region]), *_REGIONS),
        **catalog.COORDINATES,
    }
    expected = [item, "id", "*_id", *(name for names in spellings.values() for name in names)]
    conventions = Conventions(vocabularies={"item": stays.conventions().vocabularies[item]})
    table = read_table(source, Wanted(expected, ["*"], is_main=False), conventions)
    roles = {"item": catalog.find_ids(table, [item], visited, "place")}
    roles |= {role: name for role, names in spellings.items() if (name := table.find(names))}
    if (LATITUDE in roles) != (LONGITUDE in roles):
        table.lacks(LONGITUDE if LATITUDE in roles else LATITUDE)

    ids = id_column(table, roles["item"], conventions.vocabularies["item"], required=True)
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
    places = Places(frame.set_axis(pd.Index(ids, dtype=TEXT)).iloc[rows])

    kinds = {"categorical": places.categories, "numeric": places.numbers}
    further = {
        kind: [name for name in names if name in attributes] for kind, names in kinds.items()
    }
    log.info(
        "%s", ReadReport.of(table, roles | {k: names for k, names in further.items() if names})
    )
    unlisted, new = visited.difference(places.frame.index), places.frame.index.difference(visited)
    counts = f"{len(rows):,} places, of which {len(new):,} have no visit"
    log.info("%s", f"{counts}; {len(unlisted):,} visited ones are not listed")
    return places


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
        is_number = texts.str.fullmatch(r"[-+\p{Sc} ]*\d[\d.,' e+-]*[\p{Sc}% ]*").mean() > 0.9
        is_number &= not texts.str.match(r"(0\d|\d+-\d)").any() and not _CODE.search(name)
        if len(texts) > 1 and is_number:
            attributes[name] = number_column(table, name)
        elif 1 < len(texts) <= 0.8 * table.frame[name].count():
            attributes[name] = category_column(table, name)
    return attributes
