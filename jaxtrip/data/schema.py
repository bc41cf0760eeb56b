"""Which columns a log has, and what they mean."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Schema:
    trip: str
    item: str
    order: tuple[str, ...]
    """Sort keys within a trip. Where all are dates, each is no earlier than the one before."""
    dates: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    concealed: str | None = None
    """The item value that marks a stay whose item is to be predicted."""

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(
            dict.fromkeys((self.trip, self.item, *self.order, *self.dates, *self.categories))
        )


BOOKINGS = Schema(
    trip="utrip_id",
    item="city_id",
    order=("checkin", "checkout"),
    dates=("checkin", "checkout"),
    categories=("hotel_country", "booker_country", "affiliate_id", "device_class"),
    concealed="0",
)
