"""Writes docs/api.md from the docstrings: python docs/make_api.py"""

import functools
import inspect
import re
import textwrap
from pathlib import Path

import jaxtrip
from jaxtrip import hotels
from jaxtrip.core.numerics.metrics import Scores
from jaxtrip.core.numerics.paired import Difference
from jaxtrip.core.settings import Settings
from jaxtrip.data.inspection import Inspection
from jaxtrip.data.synthetic.bookings import Generated
from jaxtrip.reporting.page import write_report
from jaxtrip.trips.comparison import Comparison
from jaxtrip.trips.evaluation.report import TripReport
from jaxtrip.trips.inference.answering import NextItems
from jaxtrip.trips.inference.explaining import Explanation
from jaxtrip.trips.training.stopping import EpochScores

SETUP = """\
import pandas as pd

import jaxtrip
from jaxtrip import hotels

world = jaxtrip.generate(scale=0.002)
model = jaxtrip.train(world.train, jaxtrip.Config(width=16, epochs=2), workdir="runs/mine")
hotel_world = hotels.HotelWorld(markets=2, hotels_per_market=24, sessions=300)
method = hotels.Listing2Vec(width=8, epochs=2)
hotel_model = hotels.fit(
    hotel_world.events, method, catalog=hotel_world.catalog, workdir="runs/hotels"
)
"""

INTRODUCTION = f"""\
# Python API

This page is made from the docstrings by `python docs/make_api.py`, so `help()` shows the same. The
tests run every example, after this:

```python
{SETUP}```
"""


def exported(package, prefix):
    """Functions first, then classes."""
    found = {f"{prefix}.{name}": getattr(package, name) for name in package.__all__}
    names = sorted(found, key=lambda name: inspect.isclass(found[name]))
    return {name: found[name] for name in names if not inspect.ismodule(found[name])}


SECTIONS = {
    "Trips": exported(jaxtrip, "jaxtrip"),
    "Hotels": exported(hotels, "hotels"),
    "Reports": {"jaxtrip.reporting.page.write_report": write_report},
    "Results": {
        result.__name__: result
        for result in (
            *(TripReport, Scores, Comparison, Difference, EpochScores),
            *(NextItems, Explanation, Inspection, Generated),
        )
    },
}


def members(name, target):
    """The object itself and, of a class, the public methods and properties that it defines."""
    yield name, target
    if inspect.isclass(target):
        kinds = property, functools.cached_property, classmethod
        for key, member in vars(target).items():
            if not key.startswith("_") and (
                inspect.isfunction(member) or isinstance(member, kinds)
            ):
                yield f"{name}.{key}", getattr(target, key)


def public_objects():
    """Every documented name, with its object."""
    for section in SECTIONS.values():
        for name, target in section.items():
            yield from members(name, target)


def call(name, target):
    """The name with its arguments and their defaults. A config's are listed in its text."""
    if not callable(target):
        return name
    if inspect.isclass(target) and issubclass(target, Settings | Exception):
        return f"{name}(...)"
    parameters = [
        parameter.replace(annotation=inspect.Parameter.empty)
        for parameter in inspect.signature(target).parameters.values()
        if parameter.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}"


def markdown(docstring):
    """Turns the indented sections of a Google-style docstring into lists and code blocks."""

    def section(match):
        heading, body = match[1], textwrap.dedent(match[2]).strip()
        if heading == "Example":
            return f"```pycon\n{body}\n```\n\n"
        body = re.sub(r"\n +", " ", body)
        if heading == "Returns":
            return f"Returns {body[0].lower()}{body[1:]}\n\n"
        return f"{heading}:\n\n" + re.sub(r"(?m)^([*\w]+):", r"- `\1`:", body) + "\n\n"

    return re.sub(r"(?m)^([A-Z][^\n:]*):\n((?: {4}.*\n|\n)+)", section, docstring + "\n").strip()


def reference():
    """The text of docs/api.md."""
    parts = [INTRODUCTION.strip()]
    for title, section in SECTIONS.items():
        parts.append(f"## {title}")
        for outer_name, outer in section.items():
            for name, target in members(outer_name, outer):
                heading = "###" if target is outer else "####"
                shown = name if target is outer else name.removeprefix(outer_name)
                parts += [f"{heading} `{call(shown, target)}`", markdown(inspect.getdoc(target))]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(reference(), "utf-8")
