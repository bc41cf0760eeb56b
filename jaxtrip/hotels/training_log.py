"""The events that a run was fitted to, made again from what its workdir keeps."""

import numpy as np
import pandas as pd

from jaxtrip.core.dtypes import TEXT
from jaxtrip.core.vocabulary import Vocabulary
from jaxtrip.data.actions import Action
from jaxtrip.data.events import Events
from jaxtrip.data.recognition.trace import Trace, hash_ids
from jaxtrip.data.schema import EventColumns
from jaxtrip.hotels.config import ALS, Queries
from jaxtrip.hotels.model.inventory import Inventory
from jaxtrip.hotels.reader import HotelReader
from jaxtrip.hotels.workdir import FittedRun


def details_of(events: Events, inventory: Inventory) -> dict[str, np.ndarray]:
    """What a fit reads of each event beyond its `Trace`, but for lists and further columns."""
    frame = events.frame
    details: dict[str, np.ndarray] = {"action": events.actions.astype(np.int8)}
    details |= {n: frame[n].to_numpy(np.float32) for n in ("dwell", "weight") if n in frame}
    if "market" in frame:
        codes = inventory.markets.encode(frame["market"])
        details["market"] = codes.astype(np.min_scalar_type(len(inventory.markets)))
    return details


def keeps_order(fitted: FittedRun) -> bool:
    """A run of format 1 has only the set of each session's hotels."""
    return bool(fitted.event_details)


def training_log(fitted: FittedRun) -> tuple[pd.DataFrame, HotelReader]:
    """The table and its reader. Sessions are numbered, and users and free text are hashes."""
    trace, inventory = fitted.trained_on, fitted.model.inventory
    if isinstance(trace, Trace) and keeps_order(fitted):
        log = _from_trace(trace, fitted)
    else:
        sessions, hotels = inventory.sessions.nonzero()
        log = pd.DataFrame({"session_id": sessions, "item_id": inventory.hotels.decode(hotels)})
        log["market"] = inventory.facts["market"].array[hotels]
        log["step"] = np.random.default_rng(0).permutation(len(log))
    log = log.dropna(axis="columns", how="all")
    named = {f"{role}_column": role for role in ("market", "weight") if role in log}
    config = Queries() if fitted.model.config.reads == "searches" else ALS()
    return log, HotelReader(config, EventColumns(**named))  # type: ignore[arg-type]


def _from_trace(trace: Trace, fitted: FittedRun) -> pd.DataFrame:
    inventory, details = fitted.model.inventory, dict(fitted.event_details)
    # All of one length, so that they keep their order as text.
    numbers = np.arange(len(trace.starts)) + 10 ** len(str(len(trace.starts)))
    actions = pd.Index([action.name.lower() for action in Action])
    columns = {
        "session_id": numbers.repeat(trace.lengths),
        "user_id": trace.user,
        "timestamp": trace.time,
        "step": np.arange(len(trace)),
        "item_id": _items(trace.item, inventory.hotels),
        "action": pd.Categorical.from_codes(details.pop("action"), actions),
    }
    if "market" in details:
        codes = details.pop("market").astype(int) - 1
        columns["market"] = pd.Categorical.from_codes(codes, inventory.markets.values)
    return pd.DataFrame(columns | details)


def _items(hashes: np.ndarray, hotels: Vocabulary) -> pd.Categorical:
    """One that the model does not know, such as a text, goes by its hash."""
    ids = pd.Series(hotels.values, hash_ids(hotels.values.to_series()))
    codes, distinct = pd.factorize(pd.Series(hashes).where(hashes > 0))
    names = pd.Series(distinct.astype(np.uint32))
    names = names.map(ids[~ids.index.duplicated()]).fillna("unknown " + names.astype(TEXT))
    return pd.Categorical.from_codes(codes, pd.Index(names, dtype=TEXT))
