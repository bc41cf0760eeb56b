"""What a request may tell one model, for a form to be built from."""

from collections.abc import Iterator

from jaxtrip.serving.trips.bodies import InputColumn, InputKind, TripInputs
from jaxtrip.serving.trips.cities import CityDirectory
from jaxtrip.trips.inputs.features import INSTANT
from jaxtrip.trips.recommender import Recommender
from jaxtrip.trips.workdir import Workdir

_MOST_VALUES = 500


def describe_inputs(model: Recommender, cities: CityDirectory) -> TripInputs:
    """Only the columns that some feature is made from."""
    run, schema = model.workdir, model.workdir.schema
    known = run.reading_conventions(model.vocabularies).vocabularies
    columns = [
        InputColumn(
            name=name.split(",")[0],  # Of a pair of day and clock, the first takes both.
            kind=kind,
            of_next=name in schema.known_next,
            values=known[name].values[:_MOST_VALUES].tolist() if name in known else None,
        )
        for name, kind in _kinds(run)
    ]
    return TripInputs(
        item=schema.item,
        columns=columns,
        last=model.answerer.takes_last,
        history=run.features.knows_traveller and schema.user is not None,
        groups=cities.groups(),
        points=cities.points(),
    )


def _kinds(run: Workdir) -> Iterator[tuple[str, InputKind]]:
    schema = run.schema
    if schema.checkin:
        yield schema.checkin, "checkin"
    if schema.checkout:
        yield schema.checkout, "checkout"
    if schema.order and any(INSTANT in field.columns for field in run.features.fields):
        yield schema.order, "time"
    yield from ((name, "date") for name in schema.dates)
    yield from ((name, "category") for name in schema.categories)
    yield from ((name, "number") for name in schema.numbers)
    if schema.region:
        yield schema.region, "region"
