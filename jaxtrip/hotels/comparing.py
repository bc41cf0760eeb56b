"""Which method for my data? Fits each to the earlier events, and scores it on the later ones."""

import time
from collections.abc import Sequence

import numpy as np

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.progress import log, phase, warnings_only
from jaxtrip.core.ranked_lists import check_k
from jaxtrip.core.score_tables import MODEL
from jaxtrip.data.catalog import Catalog
from jaxtrip.data.io.tables import Source
from jaxtrip.data.io.times import parse_moment
from jaxtrip.data.schema import EventColumns
from jaxtrip.hotels.config import ALS, DEFAULT_K, Method, MethodName, as_method
from jaxtrip.hotels.evaluation.baselines import Baselines
from jaxtrip.hotels.evaluation.comparison import MethodComparison
from jaxtrip.hotels.evaluation.scores import recommended_ranks
from jaxtrip.hotels.holding_back import HeldBack
from jaxtrip.hotels.methods.registry import read_rules
from jaxtrip.hotels.reader import HotelReader

_METHODS: tuple[MethodName, ...] = (
    "best",
    "listing2vec",
    "item2vec",
    "hotel2vec",
    "als",
    "bpr",
    "types",
)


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
    reader = HotelReader(ALS(), columns or EventColumns())  # Of all methods, it needs the least.
    split = HeldBack(events, reader, moment)
    listed = Catalog.empty() if catalog is None else reader.catalog(catalog, split.events)
    for reading in filter(None, [split.events.reading, listed.reading]):
        log.info("%s", reading)
    ranks, seconds, skipped = dict[str, np.ndarray](), dict[str, float](), dict[str, str]()
    for config in configs:
        log.info("trying %s", config.name)
        try:
            with warnings_only():
                started = time.perf_counter()
                model, histories = split.fit(config, listed, read_rules(config.name))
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
