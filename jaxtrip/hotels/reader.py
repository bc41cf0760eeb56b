"""Reads events and catalogues as one method needs them, and as its run first read them."""

import dataclasses
from collections.abc import Mapping, Sequence

from jaxtrip.core.progress import log
from jaxtrip.core.vocabulary import Vocabulary
from jaxtrip.data.actions import HOTEL_ACTIONS, SEARCH_ACTIONS
from jaxtrip.data.catalog import Catalog, read_catalog
from jaxtrip.data.event_logs import read_events
from jaxtrip.data.events import Events
from jaxtrip.data.io.options import Conventions
from jaxtrip.data.io.tables import Source
from jaxtrip.data.schema import EventColumns
from jaxtrip.hotels.config import Method


@dataclasses.dataclass(frozen=True, eq=False)
class HotelReader:
    """All that decides how a run's tables are read."""

    config: Method
    columns: EventColumns
    of_events: Conventions = dataclasses.field(default_factory=Conventions)
    of_catalog: Conventions = dataclasses.field(default_factory=Conventions)
    further_columns: Sequence[str] = ()
    """Those that the method's rules name, in either table."""

    def events(self, source: Source, for_training: bool, by_user: bool = False) -> Events:
        """Clicks in sessions, users' whole histories or their searches, as the method needs."""
        are_searches = self.config.reads == "searches"
        events = read_events(
            source,
            self.columns,
            SEARCH_ACTIONS if are_searches else HOTEL_ACTIONS,
            by_user=by_user or self.config.reads != "sessions",
            needs_order=not self.config.factorises,
            for_training=for_training,
            conventions=self.of_events,
            further_columns=self.further_columns,
        )
        if not for_training and self.of_events.roles and events.columns != self.of_events.roles:
            log.info("%s", events.reading)
        if not are_searches:
            return events
        frame = events.frame.drop(columns="market", errors="ignore")
        return dataclasses.replace(events, frame=frame, lists=None)

    def catalog(self, source: Source, events: Events | None = None) -> Catalog:
        """With the `events` of a fit, it must list their hotels, and it takes their spellings."""
        reader, event_ids = self, None
        if events is not None:
            roles = events.frame.filter(["item", "market"])
            known = {str(role): Vocabulary.fit(values) for role, values in roles.items()}
            reader, event_ids = self.knowing(known), known["item"].values
        return read_catalog(
            source,
            self.columns,
            reader.of_catalog,
            event_ids=event_ids,
            further_columns=self.further_columns,
        )

    def knowing(self, vocabularies: Mapping[str, Vocabulary]) -> "HotelReader":
        """A copy that spells these values, by role or column, as they are spelled here."""
        return dataclasses.replace(
            self,
            of_events=dataclasses.replace(self.of_events, vocabularies=vocabularies),
            of_catalog=dataclasses.replace(self.of_catalog, vocabularies=vocabularies),
        )

    def remembering(self, events: Events, catalog: Catalog) -> "HotelReader":
        """A copy that keeps to what was decided for these tables."""
        reading, of_catalog = events.reading, self.of_catalog
        of_events = Conventions(
            reading.formats,
            {},
            events.columns,
            ignored=reading.ignored,
            as_format_1=reading.as_format_1,
        )
        if catalog.reading:
            roles = {"item": str(catalog.reading.roles["item"])}
            of_catalog = Conventions(
                catalog.reading.formats, roles=roles, as_format_1=reading.as_format_1
            )
        columns = dataclasses.replace(self.columns, min_rating=events.min_rating)
        return HotelReader(self.config, columns, of_events, of_catalog, self.further_columns)
