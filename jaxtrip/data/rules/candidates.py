"""The items that are on offer: one list for all sessions, or a list for each."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxtrip.core.errors import FieldError, JaxtripError
from jaxtrip.core.numerics.sparse import Runs, ragged_indices
from jaxtrip.core.progress import log, report_count
from jaxtrip.core.vocabulary import Vocabulary
from jaxtrip.data.io.cells import id_column, read_id
from jaxtrip.data.io.headers import Wanted
from jaxtrip.data.io.lists import list_column
from jaxtrip.data.io.options import reading
from jaxtrip.data.io.tables import Source, Table, read_table

Ids = Collection[Any]
Candidates = Ids | Mapping[Any, Ids] | Source
"""Ids, a dict of each session's ids, or a table of either."""
_ITEMS = ("id", "item_id", "city_id", "hotel_id", "listing_id", "place_id", "candidate", "item")
_LISTS = ("candidates", "impressions", "items")
_OWNER = re.compile(
    r"\b(user|u?trip|session|guest|customer|visitor|travell?er|tour|member|client)(_?id|_no)?\b"
)


class CandidateLists(NamedTuple):
    """Every candidate's id as text and, if each session has a list, the codes of each list."""

    ids: pd.Series
    by_session: Runs | None = None


def read_ids(ids: object, known: Vocabulary, field: str) -> list[str]:
    """A plain list of ids, spelled as the model spells them."""
    if isinstance(ids, str | bytes | Mapping | pd.DataFrame) or not isinstance(ids, Collection):
        raise FieldError(field, f"must be a list of ids, not {type(ids).__name__}")

    def read(cell: object) -> str | None:
        if pd.api.types.is_list_like(cell):
            raise FieldError(field, "must be a list of ids, not of lists")
        return read_id(str(cell), known)

    texts = (text if (text := str(cell)) in known else read(cell) for cell in ids)
    return [text for text in texts if text]


def read_id_column(
    given: Candidates, headers: Sequence[str], known: Vocabulary, field: str
) -> list[str]:
    """The ids of a list, or of one column of a table whatever its others hold."""
    if not is_table(given):
        return read_ids(given, known, field)
    table = _read(given, [*headers, "id"])  # type: ignore[arg-type]
    column = table.find([*headers, "id", *(table.headers if len(table.headers) == 1 else [])])
    return id_column(table, column or table.lacks(headers[0]), known).dropna().tolist()


def read_candidate_list(given: Candidates, item_column: str, known: Vocabulary) -> list[str]:
    """Where there are no sessions to have lists of their own. A plain list needs no pandas."""
    if not is_table(given):
        return read_ids(given, known, "candidates")
    return read_candidates(given, item_column, known, {}).ids.dropna().tolist()


def read_candidates(
    given: Candidates, item_column: str, known: Vocabulary, sessions: Mapping[str, pd.Series]
) -> CandidateLists:
    """Reads them in any of their forms.

    Args:
        given: The candidates.
        item_column: The usual header of the ids.
        known: The model's items.
        sessions: For each header that lists may be keyed by, the value of every session. The keys
            of a dict are of the first.
    """
    if isinstance(given, pd.Series) and len(given) and pd.api.types.is_list_like(given.iloc[0]):
        given = given.to_dict()
    if isinstance(given, Mapping) and sessions:
        lists = {key: read_ids(ids, known, "candidates") for key, ids in given.items()}
        pairs = [(key, id) for key, ids in lists.items() for id in ids or [""]]
        given = pd.DataFrame(pairs, columns=[next(iter(sessions)), item_column], dtype=object)
    elif not is_table(given):
        return CandidateLists(pd.Series(read_ids(given, known, "candidates"), dtype=object))
    table = _read(given, [item_column, *_ITEMS, *_LISTS, *sessions])  # type: ignore[arg-type]
    key = table.find(list(sessions))
    if column := table.find(_LISTS):
        lengths, entries = list_column(table, column)
    else:
        others = [name for name in table.frame.columns if name != key]
        column = table.find([item_column, *_ITEMS, *(others if len(others) == 1 else [])])
        column = column or table.lacks(item_column)
        lengths, entries = np.ones(len(table.frame), int), table
    ids = id_column(entries, column, known)
    unused = ", ".join(name for name in table.headers if name not in (key, column))
    has_owners = _OWNER.search(unused) or ids.dropna().duplicated().any() or (lengths > 1).any()
    if key is None and unused and has_owners:
        remedy = f"name that column {' or '.join(sessions)}" if sessions else "give only one"
        raise JaxtripError(
            f"{table.name} seems to have several lists, by one of {unused[:300]}: {remedy}"
        )
    kind = f"a list for each {key}" if key else "one list for all"
    log.info("candidates: %s%s", kind, f"; not used: {unused[:300]}" if unused else "")
    if key is None:
        return CandidateLists(ids)
    owners = id_column(table, key, required=True).take(ragged_indices(lengths)[0])
    return CandidateLists(ids, _by_session(table, key, owners, known.encode(ids), sessions[key]))


def is_table(given: object) -> bool:
    """Or else it should be ids."""
    is_arrow = hasattr(given, "__arrow_c_stream__") and hasattr(given, "columns")
    return is_arrow or isinstance(given, str | os.PathLike | pd.DataFrame)


def _read(source: Source, headers: list[str]) -> Table:
    try:
        with reading(header=["id"]):  # A file of bare ids needs no header.
            return read_table(source, Wanted(headers, ["*"], is_main=False))
    except JaxtripError as error:
        if "--header" not in str(error):
            raise
        raise JaxtripError(f"{source} needs a header, with a column {headers[0]}") from None


def _by_session(
    table: Table, key: str, owners: pd.Series, codes: np.ndarray, sessions: pd.Series
) -> Runs:
    """A session that has no list is offered nothing."""
    names, owner_codes = owners.cat.categories, owners.cat.codes.to_numpy()
    lists = names.get_indexer(pd.Index(sessions.astype(object)))
    if (lists < 0).all():
        raise JaxtripError(
            f"{table.name} has no {key} in common with the data: it has {names[0]!r:.60}, "
            f"and the data {sessions.iloc[0]!r:.60}"
        )
    report_count((lists < 0).sum(), "sessions without any candidates, and so without an answer: %s")
    lengths = np.bincount(owner_codes, minlength=len(names) + 1)
    items = codes[np.argsort(owner_codes, kind="stable")]
    return Runs(items, np.cumsum(lengths) - lengths, lengths)[lists]
