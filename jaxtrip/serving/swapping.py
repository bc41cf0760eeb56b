"""Swaps in retrained models while the server answers."""

import dataclasses
import gc
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from fastapi import FastAPI
from starlette.types import Receive, Scope, Send

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.progress import log
from jaxtrip.core.runs import locks
from jaxtrip.data.names import read_names
from jaxtrip.hotels.recommender import HotelRecommender
from jaxtrip.hotels.workdir import MODEL_FILE
from jaxtrip.serving.app import create_app
from jaxtrip.serving.metrics import ServerMetrics
from jaxtrip.trips.config import FOLDS
from jaxtrip.trips.recommender import Recommender

_SECONDS_BETWEEN_LOOKS = 1
_SAVED = (MODEL_FILE, "folds/*/epoch-*")


@dataclasses.dataclass(frozen=True)
class ModelPaths:
    """What a server reads. Any may be a link."""

    trips: Sequence[Path] = ()
    hotels: Sequence[Path] = ()
    places: Path | None = None
    names: Path | None = None
    hotel_names: Path | None = None

    def load(self, metrics: ServerMetrics) -> FastAPI:
        """A warm app of them. Each link is followed once, lest it change on the way."""
        runs, hotels = ([p.resolve() for p in paths] for paths in (self.trips, self.hotels))
        trips = Recommender(*runs, places=self.places) if runs else None
        names = read_names(self.names), read_names(self.hotel_names)
        return create_app(trips, [*map(HotelRecommender, hotels)], *names, metrics=metrics)

    def stamp(self) -> list[tuple[Path, int]]:
        """It changes with any of their models or tables."""
        files = [path for path in (self.places, self.names, self.hotel_names) if path]
        runs = [run.resolve() for run in (*self.trips, *self.hotels)]
        files += [file for run in runs for saved in _SAVED for file in run.glob(saved)]
        return sorted((file.resolve(), file.stat().st_mtime_ns) for file in files)

    def are_being_trained(self) -> bool:
        """Whether a command holds any of the runs."""
        folders = [*self.hotels, *(fold for run in self.trips for fold in run.glob("folds/*"))]
        return any(map(locks.is_locked, folders))


class SwappableApp:
    """Hands each request to the current app. One that is under way ends with the app it got."""

    def __init__(self, paths: ModelPaths) -> None:
        self._paths, self._metrics, self._stamp = paths, ServerMetrics(), paths.stamp()
        self._app = paths.load(self._metrics)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """The server's entry."""
        await self._app(scope, receive, send)

    def watch(self) -> None:
        """From now on, swaps whenever the models have changed and then lain still."""
        threading.Thread(target=self._watch, daemon=True).start()

    def swap(self) -> None:
        """The new models answer once they are warm. If they cannot, the old ones go on."""
        try:
            app = self._paths.load(self._metrics)
            _require_fit_to_follow(self._app, app)
            _require_rule_columns(self._app, app)
        except Exception as error:
            self._metrics.swaps.labels("refused").inc()
            self._app.state.swap_error = message = str(error) or type(error).__name__
            log.warning("the models are not swapped: %s", message)
            return
        self._app = app
        self._metrics.swaps.labels("done").inc()
        log.warning("now serving %s", ", ".join(f"{m.name} {m.version}" for m in app.state.models))

    def _watch(self) -> None:
        last_seen = self._stamp
        while True:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
            try:
                stamp = self._paths.stamp()
                is_still, last_seen = stamp == last_seen, stamp
                if stamp == self._stamp or not is_still or self._paths.are_being_trained():
                    continue
            except OSError as error:  # It may only be being replaced.
                self._app.state.swap_error = f"cannot read {error.filename}"
                self._stamp = []
                continue
            self._stamp = stamp
            self.swap()
            time.sleep(_SECONDS_BETWEEN_LOOKS)
            gc.unfreeze()  # Or the old models, which the server froze, would never be freed.
            gc.collect()
            gc.freeze()


def _require_rule_columns(old: FastAPI, new: FastAPI) -> None:
    if lost := old.state.rule_columns - new.state.rule_columns:
        names = ", ".join(sorted(f"{name} of {kind}" for kind, name in lost))
        raise JaxtripError(f"rules may name {names}, which is lost: restart the server for it")


def _require_fit_to_follow(old: FastAPI, new: FastAPI) -> None:
    before, after = old.state.trips, new.state.trips
    if after is None:
        return
    run = after.workdir
    if any(run.epochs_done(fold) and not run.is_finished(fold) for fold in range(FOLDS)):
        raise JaxtripError(f"{run.path.name} is unfinished: run its training command again")
    if run.schema.item != before.workdir.schema.item:
        raise JaxtripError(
            f"requests name their items {before.workdir.schema.item}, and {run.path.name} takes "
            f"{run.schema.item}: restart the server for it"
        )
