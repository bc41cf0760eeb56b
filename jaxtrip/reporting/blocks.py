"""What a report is made of. report.html shows each kind."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pandas as pd

COLOURS = (
    *("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd"),
    *("#8c564b", "#e377c2", "#bcbd22", "#17becf", "#393b79"),
)
GREY = "#9aa3af"


class MapPoint(NamedTuple):
    """One item of a map of the embeddings, in the map's pixels."""

    x: float
    y: float
    colour: str
    name: str
    label: str
    """What is written beside it, if there is room."""


@dataclasses.dataclass
class Block:
    """A caption, with at most one of an image, a map and a table."""

    caption: str
    image: str = ""
    """As a data URL."""
    points: Sequence[MapPoint] = ()
    legend: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """The colour of each name. It is text of the page, so that a name of any length fits."""
    table: pd.DataFrame | None = None
    is_wide: bool = False
    """Whether it takes a whole row. On a phone, each row of such a table becomes a list."""


def paragraphs(*texts: str) -> list[Block]:
    """Those that are not empty."""
    return [Block(text, is_wide=True) for text in texts if text]


def shortened(names: Sequence[str], most: int, joint: str, keeps_last: bool = False) -> str:
    """The names in one line, with a count of any that are left out."""
    if len(names) <= most:
        return joint.join(names)
    if keeps_last:
        return joint.join([f"({len(names) - most:,} earlier)", *names[-most:]])
    return f"{joint.join(names[:most])} and {len(names) - most:,} more"
