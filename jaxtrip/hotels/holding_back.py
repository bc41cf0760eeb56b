"""Holds back the latest events of a log, to fit to the rest and score on those."""

import dataclasses

import numpy as np
import pandas as pd

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.progress import warnings_only
from jaxtrip.core.settings import with_chosen
from jaxtrip.data.catalog import Catalog
from jaxtrip.data.events import Events
from jaxtrip.data.io.tables import Source
from jaxtrip.data.recognition.trace import Trace
from jaxtrip.hotels.config import Method
from jaxtrip.hotels.evaluation.targets import last_hotels
from jaxtrip.hotels.fit_run import fit_run, learnable, until
from jaxtrip.hotels.inference.hotel_model import HotelModel
from jaxtrip.hotels.methods.registry import RECIPES
from jaxtrip.hotels.model.inventory import Inventory
from jaxtrip.hotels.reader import HotelReader
from jaxtrip.hotels.training.epochs import EpochRunner
from jaxtrip.hotels.training.inputs import FitInputs, RulesToml

_HELD_BACK = 0.1


class HeldBack:
    """The events to fit, and the targets with all that came before each.

    Without a `moment`, it holds back the latest tenth or, without times, a random tenth.
    """

    def __init__(
        self, source: Source, reader: HotelReader, moment: pd.Timestamp | None = None
    ) -> None:
        self._source, self._reader = source, reader
        self.events = self._histories = events = reader.events(source, for_training=True)
        self.noun = "users" if "user" in events.frame else "sessions"
        if "user" in events.frame:
            self._histories = self._by_user(reader)
        if moment is None and "time" in events.frame:
            times = events.frame["time"]
            moment = min(times.quantile(1 - _HELD_BACK, "lower"), times[times < times.max()].max())
        self.moment = moment if pd.notna(moment) else None
        if self.moment is not None:
            self._kept_rows = until(events, self.moment).frame.index
            self.description = f"{self.noun}, held back after {moment}"
        else:
            self._kept_rows = _without_some_last_hotels(self._histories)
            self.description = f"{self.noun}: a random tenth, since there are no times to split by"
        is_early = self._histories.frame.index.isin(self._kept_rows)
        self.targets = last_hotels(self._histories, np.zeros_like(is_early), is_early)
        if not len(self.targets.rows):
            raise JaxtripError(f"there is no new hotel to score among the {self.description}")

    def fit(
        self, config: Method, catalog: Catalog, rules: RulesToml | None
    ) -> tuple[HotelModel, Events]:
        """The model, and the users' histories as it reads them."""
        recipe, events, histories = RECIPES[config.name], self.events, self._histories
        reader = HotelReader(config, self._reader.columns)
        if not config.factorises and not events.columns.keys() & {"time", "order"}:
            raise JaxtripError("it needs times or steps")
        if config.reads == "histories":
            if "user" not in events.frame:
                raise JaxtripError("it needs users")
            further_columns = recipe.further_columns(rules or {})
            reader = dataclasses.replace(reader, further_columns=further_columns)
            events = histories = self._by_user(reader)
            if (np.diff(self.targets_in(histories), prepend=-1) <= 0).any():
                raise JaxtripError(
                    "its further columns tell apart rows that the others take as one"
                )
        is_kept = events.frame.index.isin(self._kept_rows)
        training = learnable(events.select(is_kept), config.min_dwell)
        inventory = Inventory.of(training, catalog)
        config = dataclasses.replace(with_chosen(config, recipe.sizes(inventory)), ranker=False)
        inputs = FitInputs(training, inventory, catalog, EpochRunner(), rules=rules)
        fitted = fit_run(dataclasses.replace(reader, config=config), inputs, Trace.blank(0))
        return fitted.model, histories

    def targets_in(self, histories: Events) -> np.ndarray:
        """The same rows of the table, in another reading of it."""
        return histories.frame.index.get_indexer(self._histories.frame.index[self.targets.rows])

    def _by_user(self, reader: HotelReader) -> Events:
        columns = dataclasses.replace(reader.columns, gap="")
        with warnings_only():
            return dataclasses.replace(reader, columns=columns).events(self._source, True, True)


def _without_some_last_hotels(events: Events) -> pd.Index:
    """The table's rows, but for those from a tenth of the sessions' last new hotel on."""
    targets = last_hotels(events, np.zeros(len(events), bool)).rows
    count = int(np.ceil(_HELD_BACK * len(targets)))
    targets = np.random.default_rng(0).permutation(targets)[:count]
    ends = np.full(len(events.starts), len(events))
    ends[events.session_of_row[targets]] = targets
    return events.frame.index[np.arange(len(events)) < ends[events.session_of_row]]
