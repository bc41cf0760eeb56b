"""The plots of a report. No name of a user's is drawn in one: those are in the page's legends."""

import base64
import contextlib
import io
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxtrip.core.numerics.metrics import Scores, summarise
from jaxtrip.reporting.blocks import GREY, Block

_GROUP_WIDTH = 0.8
"""Of the bars of one group together, where groups are 1 apart."""
_CALIBRATION_EDGES = np.linspace(0, 1, 13)[1:-1] ** 2
_FEWEST_IN_BIN = 20
_STYLE = {
    "svg.fonttype": "none",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 10,
}
_INCHES = 4.2, 3.0
"""Small enough for its text to be read on a phone."""
_NO_METADATA = dict.fromkeys(("Date", "Creator", "Format", "Type"))


class Line(NamedTuple):
    """A run or a baseline in a plot."""

    name: str
    colour: str
    short_name: str = ""


def curves(caption: str, column: str, line: Line, folds: Sequence[pd.DataFrame]) -> Block:
    """Plots a `column` by epoch."""
    with _drawing(block := _block(caption, [line])) as axes:
        for curve in folds:
            axes.plot(curve["epoch"], curve[column], ".-", c=line.colour, lw=1, ms=3, alpha=0.8)
        axes.set(xlabel="epoch", ylabel=column)
        axes.locator_params("x", integer=True, min_n_ticks=1)
    return block


def intervals(caption: str, measure: str, rows: Sequence[tuple[Line, Scores]]) -> Block:
    """Plots each hit rate with its interval."""
    of_runs = {line.colour: line for line, _ in reversed(rows) if line.colour != GREY}
    block = _block(caption, reversed(of_runs.values()))
    with _drawing(block, height=max(_INCHES[1], 0.25 * len(rows))) as axes:
        for place, (line, scores) in enumerate(rows):
            axes.plot(scores.interval, [place, place], c=line.colour)
            axes.plot(scores.accuracy, place, "o", c=line.colour)
        axes.set_yticks(range(len(rows)), [line.short_name for line, _ in rows])
        axes.set(xlabel=measure, xlim=(0, None), ylim=(len(rows) - 0.5, -0.5))
    return block


def by_group(
    caption: str, measure: str, groups: pd.Categorical, ranks: Mapping[Line, np.ndarray]
) -> Block:
    """Plots hit rates by each target's group."""
    shown = groups.remove_unused_categories().categories
    with _drawing(block := _block(caption, ranks)) as axes:
        for place, (line, of_line) in enumerate(ranks.items()):
            scores = [summarise(of_line[groups == group]) for group in shown]
            centres = np.arange(len(shown)) + _GROUP_WIDTH * ((place + 0.5) / len(ranks) - 0.5)
            heights = [score.accuracy for score in scores]
            axes.bar(centres, heights, _GROUP_WIDTH / len(ranks), color=line.colour)
            lows, highs = np.transpose([score.interval for score in scores])
            axes.vlines(centres, lows, highs, colors="black", lw=0.7)
        labels = [f"{group}\n{(groups == group).sum():,}" for group in shown]
        axes.set_xticks(range(len(shown)), labels, fontsize=8 if len(shown) > 5 else 10)
        axes.set(ylabel=measure, xlabel="group, and its number of targets")
    return block


def calibration_bins(probabilities: np.ndarray, is_right: np.ndarray) -> pd.DataFrame:
    """Every entry is in a bin. From the top, a thin bin takes in those below it."""
    bins = np.digitize(probabilities, _CALIBRATION_EDGES)
    sizes = np.bincount(bins)
    merged, number, size = np.zeros(len(sizes), int), 0, 0
    for bin in reversed(range(len(sizes))):
        if size >= _FEWEST_IN_BIN and sizes[: bin + 1].sum() >= _FEWEST_IN_BIN:
            number, size = number - 1, 0
        merged[bin], size = number, size + sizes[bin]
    entries = pd.DataFrame({"given": probabilities, "right": is_right}).groupby(merged[bins])
    bounds = [summarise(group["right"].to_numpy(int)).interval for _, group in entries]
    low, high = np.transpose(bounds)
    return entries.mean().assign(entries=entries.size(), low=low, high=high).reset_index(drop=True)


def calibration(caption: str, bins: Mapping[Line, pd.DataFrame]) -> Block:
    """Plots the `calibration_bins`, with 95% intervals."""
    with _drawing(block := _block(caption, bins)) as axes:
        for line, table in bins.items():
            axes.plot(table["given"], table["right"], "o-", c=line.colour, ms=4)
            axes.vlines(table["given"], table["low"], table["high"], colors=line.colour, lw=0.7)
        top = 1.05 * max(table[["given", "high"]].to_numpy().max() for table in bins.values())
        axes.axline((0, 0), slope=1, c=GREY, lw=1, zorder=0)
        axes.set(xlabel="probability given", ylabel="share that was right")
        axes.set(xlim=(0, top), ylim=(0, top))
    return block


def coverage(caption: str, items: Mapping[Line, pd.Series]) -> Block:
    """Plots how some items spread. The legend counts the different ones."""
    counted = {
        line._replace(name=f"{line.name} ({of_line.nunique():,} different)"): of_line
        for line, of_line in items.items()
    }
    with _drawing(block := _block(caption, counted)) as axes:
        for line, of_line in counted.items():
            shares = of_line.value_counts(normalize=True).cumsum()
            axes.plot(np.arange(len(shares) + 1), [0, *shares], c=line.colour)
        axes.set(xlabel="the most frequent items", ylabel="their share of the targets")
        axes.locator_params("x", integer=True, nbins=6)
    return block


def banded(values: np.ndarray, firsts: Sequence[int]) -> "pd.Categorical[Any]":
    """Puts whole numbers into bands that begin at `firsts`: [0, 1, 5] gives 0, 1-4 and 5+."""
    names = []
    for first, next_first in itertools.pairwise(firsts):
        last = next_first - 1
        names.append(str(first) if last == first else f"{first}-{last}")
    names.append(f"{firsts[-1]}+")
    return pd.Categorical.from_codes(np.digitize(values, firsts) - 1, pd.Index(names))


def _block(caption: str, lines: Iterable[Line]) -> Block:
    return Block(caption, legend={line.name: line.colour for line in lines})


@contextlib.contextmanager
def _drawing(block: Block, height: float = _INCHES[1]) -> Iterator[Axes]:
    """Yields axes to draw on, and afterwards makes them the block's image."""
    svg = io.BytesIO()
    with mpl.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure((_INCHES[0], height), layout="constrained")
        yield figure.subplots()
        figure.savefig(svg, format="svg", metadata=_NO_METADATA)
    block.image = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
