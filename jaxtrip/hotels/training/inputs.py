"""What every method is given to fit."""

import dataclasses
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxtrip.data.catalog import Catalog
from jaxtrip.data.events import Events
from jaxtrip.hotels.model.inventory import Inventory
from jaxtrip.hotels.training.earlier import SHARE_OF_EPOCHS, EarlierFit
from jaxtrip.hotels.training.epochs import EpochRunner

RulesToml = Mapping[str, object]
"""A file of rules as TOML parses it. The method that takes it checks it and gives it types."""


class SourceVectors(NamedTuple):
    """Another model's vectors, in the rows of this fit's inventory."""

    vectors: np.ndarray
    """[hotel, its width], and zero for a hotel that it lacks."""
    is_shared: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class FitInputs:
    """The data of one fit, and the runner of its epochs."""

    events: Events
    inventory: Inventory
    catalog: Catalog
    runner: EpochRunner
    source: pd.DataFrame | None = None
    """Another model's vectors by hotel id, to align to or to start from."""
    rules: RulesToml | None = None
    earlier: EarlierFit | None = None

    def epochs(self, of_fresh_fit: int) -> int:
        """How many to run."""
        return math.ceil(of_fresh_fit * SHARE_OF_EPOCHS) if self.earlier else of_fresh_fit

    def source_vectors(self) -> SourceVectors | None:
        """The `source`, if there is one, with a row for each hotel of the inventory."""
        if self.source is None:
            return None
        rows = self.source.reindex([None, *self.inventory.hotels.values])
        is_shared = rows.notna().all(axis=1).to_numpy()
        return SourceVectors(rows.fillna(0).to_numpy(np.float32), is_shared)

    def with_events(self, events: Events) -> "FitInputs":
        """The inputs of a fresh fit to other events, which saves nothing."""
        inventory = Inventory.of(events, self.catalog)
        return FitInputs(events, inventory, self.catalog, EpochRunner(), self.source, self.rules)
