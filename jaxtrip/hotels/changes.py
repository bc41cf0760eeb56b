"""Adds, corrects and withdraws the hotels of a fitted run, without training."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxtrip.core.dtypes import TEXT
from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.progress import log, report_count, warnings_only
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.data.catalog import Catalog
from jaxtrip.data.io.tables import Source
from jaxtrip.data.rules.candidates import Candidates, read_id_column
from jaxtrip.data.schema import SPELLINGS
from jaxtrip.hotels.inference.new_hotels import with_new_hotels
from jaxtrip.hotels.model.inventory import Status
from jaxtrip.hotels.model.listings import Changes, as_table, merged
from jaxtrip.hotels.workdir import FittedRun


def with_added(fitted: FittedRun, source: Source) -> FittedRun:
    """`HotelRecommender.with_hotels`"""
    given = fitted.reader.catalog(source)
    log.info("%s", given.reading)
    # The events may put a hotel in another market than its row does. Only a new one is a move.
    markets = given.frame["market"]
    is_same = markets.eq(fitted.catalog.frame["market"].reindex(markets.index)).fillna(False)
    given = dataclasses.replace(given, frame=given.frame.assign(market=markets.mask(is_same)))
    changes = fitted.changes.with_added(given, fitted.catalog)
    return dataclasses.replace(_with_rows(fitted, given), changes=changes, path=None)


def with_removed(fitted: FittedRun, hotels: Candidates) -> FittedRun:
    """`HotelRecommender.without_hotels`"""
    known = fitted.model.inventory.hotels
    headers = fitted.catalog.headers.get("item"), fitted.reader.of_events.roles.get("item")
    ids = read_id_column(hotels, [*filter(None, headers), *SPELLINGS["item"]], known, "hotels")
    if unknown := [hotel for hotel in ids if hotel not in known]:
        if len(unknown) == len(ids):
            raise JaxtripError(f"the model knows none of the hotels, such as {ids[0]!r:.60}")
        log.info(f"{len(unknown):,} of the hotels are unknown, such as {unknown[0]!r:.60}")
    removed = tuple(dict.fromkeys([*fitted.changes.removed, *ids]))
    changes = dataclasses.replace(fitted.changes, removed=removed)
    return dataclasses.replace(_withdrawn(fitted, ids), changes=changes, path=None)


def replayed(fitted: FittedRun, changes: Changes) -> FittedRun:
    """A new fit, with the changes that were made to an earlier one."""
    if not changes:
        return fitted
    counts = f"{len(changes.added.frame):,} additions and {len(changes.removed):,} removals"
    log.info("keeping the earlier %s", counts)
    if len(changes.added.frame):
        fitted = _with_rows(fitted, changes.added)
    return dataclasses.replace(_withdrawn(fitted, changes.removed), changes=changes)


def _with_rows(fitted: FittedRun, given: Catalog) -> FittedRun:
    catalog, old = merged(fitted.catalog, given), fitted.model.inventory
    with warnings_only():  # A row may give only what has changed, and the vectors need all of it.
        whole = fitted.reader.catalog(as_table(catalog.of(given.frame.index)))
    rows = old.hotels.encode(given.frame.index.to_series())
    is_back = np.isin(old.statuses[rows], (Status.REMOVED, Status.NOT_IN_CATALOGUE))
    inventory = old.with_markets(given.frame["market"]).with_status(rows[is_back], Status.OFFERED)
    moved = (inventory.facts["market"].fillna("") != old.facts["market"].fillna("")).sum()
    report_count(np.count_nonzero(rows != UNKNOWN), "%s of the hotels are known, and are updated")
    report_count(moved, "%s hotels move to another market")
    if (again := given.frame.index[is_back]).size:
        log.info(f"{len(again):,} withdrawn hotels are offered again: {', '.join(again[:10]):.300}")
    model = with_new_hotels(dataclasses.replace(fitted.model, inventory=inventory), whole)
    return dataclasses.replace(fitted, model=model, catalog=catalog)


def _withdrawn(fitted: FittedRun, ids: Sequence[str]) -> FittedRun:
    inventory = fitted.model.inventory
    rows = inventory.hotels.encode(pd.Series(ids, dtype=TEXT))
    inventory = inventory.with_status(rows[rows != UNKNOWN], Status.REMOVED)
    return dataclasses.replace(fitted, model=dataclasses.replace(fitted.model, inventory=inventory))
