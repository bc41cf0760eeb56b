"""Reads reviews into `Events`: one for each mention of a concept."""

import numpy as np
import pandas as pd

from jaxtrip.core.dtypes import TEXT
from jaxtrip.data.actions import Action
from jaxtrip.data.events import Events
from jaxtrip.data.io.cells import category_column, distinct_text, id_column
from jaxtrip.data.io.headers import Wanted
from jaxtrip.data.io.tables import Source, Table, read_table
from jaxtrip.data.read_report import ReadReport
from jaxtrip.data.schema import SPELLINGS, named_columns
from jaxtrip.hotels.methods.concepts.rules import ConceptRules
from jaxtrip.hotels.methods.concepts.tagger import Tagger
from jaxtrip.hotels.reader import HotelReader
from jaxtrip.hotels.training.inputs import RulesToml

_TEXT_SPELLINGS = ("text", "review", "comments")
_SENTIMENTS = {"positive": 1, "pos": 1, "praise": 1, "neutral": 0, "negative": -1, "neg": -1}


def read_reviews(source: Source, reader: HotelReader, rules: RulesToml) -> Events:
    """Reads raw reviews or tagged rows, giving a row for each mention of a concept.

    The rows are sorted by hotel. A session is a review or, in tagged rows, all of a hotel's.
    """
    named = named_columns(reader.columns).get("item")
    spellings = [named] if named else SPELLINGS["item"]
    wanted = Wanted([*spellings, *_TEXT_SPELLINGS, "concept", "sentiment"])
    table = read_table(source, wanted, reader.of_events)
    item, text = table.find(spellings) or spellings[0], table.find(_TEXT_SPELLINGS)
    table.require([item], ": name yours with --item_column")
    frame = id_column(table, item, required=True).to_frame("item")
    if text and "concept" not in table.frame:
        roles = {"item": item, "text": text}
        codes, texts = distinct_text(table, text)
        frame["text"] = np.append(texts.str.normalize("NFC").str.strip(), "")[codes]
        frame = frame.sort_values(["item", "text"], ignore_index=True)
        frame = Tagger(ConceptRules(rules)).tag_all(frame)
    else:
        roles = {"item": item, "concept": "concept", "sentiment": "sentiment"}
        table.require(["concept", "sentiment"])
        frame["concept"] = category_column(table, "concept", required=True)
        frame = frame.assign(sentiment=_sentiments(table), session=frame["item"])
        frame = frame.sort_values(["item", "concept", "sentiment"])
    return Events(frame.assign(action=np.int8(Action.CLICK)), table, ReadReport.of(table, roles))


def _sentiments(table: Table) -> np.ndarray:
    words = category_column(table, "sentiment", required=True).astype(TEXT).str.lower()
    numbers = pd.to_numeric(words.str.replace(",", "."), errors="coerce")
    values = numbers.fillna(words.map(_SENTIMENTS))
    table.refuse(~values.between(-1, 1), "sentiment", "is not positive, negative, or from -1 to 1")
    return np.sign(values.to_numpy())
