"""Which method for my data? Fits each to the earlier events, and scores it on the later ones."""

import dataclasses
import time
from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.progress import log, phase, warnings_only
from jaxtrip.core.ranked_lists import check_k
from jaxtrip.core.score_tables import MODEL
from jaxtrip.core.settings import with_chosen
from jaxtrip.data.catalog import Catalog
from jaxtrip.data.events import Events
from jaxtrip.data.io.tables import Source
from jaxtrip.data.io.times import parse_moment
from jaxtrip.data.recognition.trace import Trace
from jaxtrip.data.schema import EventColumns
from jaxtrip.hotels.config import ALS, DEFAULT_K, Method, MethodName, as_method
from jaxtrip.hotels.evaluation.baselines import Baselines
from jaxtrip.hotels.evaluation.comparison import MethodComparison
from jaxtrip.hotels.evaluation.scores import recommended_ranks
from jaxtrip.hotels.evaluation.targets import last_hotels
from jaxtrip.hotels.fit_run import fit_run, learnable, until
from jaxtrip.hotels.inference.hotel_model import HotelModel
from jaxtrip.hotels.methods.registry import RECIPES, read_rules
from jaxtrip.hotels.model.inventory import Inventory
from jaxtrip.hotels.reader import HotelReader
from jaxtrip.hotels.training.epochs import EpochRunner
from jaxtrip.hotels.training.inputs import FitInputs

_METHODS: tuple[MethodName, ...] = (
    "best",
    "listing2vec",
    "item2vec",
    "hotel2vec",
    "als",
    "bpr",
    "types",
)
_HELD_BACK = 0.1


@phase("comparing")
def compare(
    events: Source,
    *,
    catalog: Source | None = None,
    test_after: str | None = None,
    columns: EventColumns | None = None,
    methods: Sequence[Method | MethodName] = _METHODS,
    k: int = DEFAULT_K,
) -> MethodComparison:
    """Fits every method that the data allows, and scores each beside the baselines.

    Args:
        events: A frame or a file of clicks, stays or ratings.
        catalog: As for `fit`.
        test_after: A date or time. By default, the latest tenth of the events is held back. If
            they have no times, a random tenth of the users or sessions is.
        columns: As for `fit`.
        methods: Their names or configs.
        k: The length of the lists.

    Returns:
        A comparison to print. Each user's target is their last new hotel, if it was held back.

    Example:
        >>> list(hotels.compare(hotel_world.clicks, methods=["als", "bpr"]).seconds)
        ['als', 'bpr']
    """
    k, configs = check_k(k), [as_method(method) for method in methods]
    names = [config.name for config in configs]
    if not names or len(set(names)) < len(names) or set(names) - set(_METHODS):
        raise JaxtripError(f"methods must be some of {', '.join(_METHODS)}, each once")
    moment = None if test_after is None else parse_moment(test_after, "test_after")
    split = _Split(events, catalog, columns or EventColumns(), moment)
    ranks, seconds, skipped = dict[str, np.ndarray](), dict[str, float](), dict[str, str]()
    for config in configs:
        log.info("trying %s", config.name)
        try:
            with warnings_only():
                started = time.perf_counter()
                model, histories = split.fit(config)
                seconds[config.name] = time.perf_counter() - started
        except JaxtripError as error:
            skipped[config.name] = str(error)
            continue
        targets = split.targets_in(histories)
        found = recommended_ranks(model, None if ranks else Baselines(model), histories, targets)
        ranks |= {config.name: found.pop(MODEL), **found}
    if not seconds:
        raise JaxtripError(f"no method could be fitted. {names[0]}: {skipped[names[0]]}")
    return MethodComparison(k, split.description, ranks, seconds, skipped, split.targets.left_out)


class _Split:
    """The events to fit, and the targets with all that came before each."""

    def __init__(
        self,
        source: Source,
        catalog: Source | None,
        columns: EventColumns,
        moment: pd.Timestamp | None,
    ) -> None:
        self._source, self._reader = source, HotelReader(ALS(), columns)
        self._events = self._histories = events = self._reader.events(source, for_training=True)
        self._catalog = (
            Catalog.empty() if catalog is None else self._reader.catalog(catalog, events)
        )
        for reading in filter(None, [events.reading, self._catalog.reading]):
            log.info("%s", reading)
        noun = "users" if "user" in events.frame else "sessions"
        if "user" in events.frame:
            self._histories = self._by_user(self._reader)
        if moment is None and "time" in events.frame:
            times = events.frame["time"]
            moment = min(times.quantile(1 - _HELD_BACK, "lower"), times[times < times.max()].max())
        if pd.notna(moment):
            self._kept_rows = until(events, moment).frame.index
            self.description = f"{noun}, held back after {moment}"
        else:
            self._kept_rows = _without_some_last_hotels(self._histories)
            self.description = f"{noun}: a random tenth, since there are no times to split by"
        is_early = self._histories.frame.index.isin(self._kept_rows)
        self.targets = last_hotels(self._histories, np.zeros_like(is_early), is_early)
        if not len(self.targets.rows):
            raise JaxtripError(f"there is no new hotel to score among the {self.description}")

    def fit(self, config: Method) -> tuple[HotelModel, Events]:
        """The model, and the users' histories as it reads them."""
        recipe, rules = RECIPES[config.name], read_rules(config.name)
        events, histories, catalog = self._events, self._histories, self._catalog
        reader = HotelReader(config, self._reader.columns)
        if not config.factorises and not events.columns.keys() & {"time", "order"}:
            raise JaxtripError("it needs times or steps")
        if config.reads == "histories":
            if "user" not in events.frame:
                raise JaxtripError("it needs users")
            reader = dataclasses.replace(
                reader, further_columns=recipe.further_columns(rules or {})
            )
            events = histories = self._by_user(reader)
            if (np.diff(self.targets_in(histories), prepend=-1) <= 0).any():
                raise JaxtripError(
                    "its further columns tell apart rows that the others take as one"
                )
        training = learnable(
            events.select(events.frame.index.isin(self._kept_rows)), config.min_dwell
        )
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
    targets = np.random.default_rng(0).permutation(targets)[
        : int(np.ceil(_HELD_BACK * len(targets)))
    ]
    ends = np.full(len(events.starts), len(events))
    ends[events.session_of_row[targets]] = targets
    return events.frame.index[np.arange(len(events)) < ends[events.session_of_row]]
