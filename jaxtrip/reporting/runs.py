"""What a report knows of each run, be it of trips or of hotels, and which runs are comparable."""

import dataclasses
import string
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from jaxtrip.core.numerics.metrics import MISS
from jaxtrip.core.numerics.paired import Difference, differences
from jaxtrip.core.score_tables import MODEL
from jaxtrip.reporting.blocks import COLOURS, Block
from jaxtrip.trips.evaluation.report import LIVE

MOST_RUNS = len(COLOURS)


@dataclasses.dataclass(frozen=True)
class RunName:
    """A run's title and, if there are several runs, its place among them."""

    title: str
    number: int | None = None

    @property
    def letter(self) -> str:
        """What stands for it where there is no room for more."""
        return MODEL if self.number is None else string.ascii_uppercase[self.number]

    @property
    def colour(self) -> str:
        """The same in every plot."""
        return COLOURS[self.number or 0]

    def __str__(self) -> str:
        return self.title if self.number is None else f"{self.letter}: {self.title}"


@dataclasses.dataclass(frozen=True, eq=False)
class Scored:
    """One run's targets. Its arrays have a row for each."""

    k: int
    measure: str
    """The name of the hit rate at k."""
    mrr: str
    """Likewise, of the mean reciprocal of the `ranks`."""
    subject: str
    """Completes "has the right": what is predicted."""
    sample: str
    """What the targets are of, after their number."""
    keys: pd.Index
    """Runs that were asked the same have the same keys."""
    ranks: Mapping[str, np.ndarray]
    """By the model, perhaps live, and by each baseline. They may be beyond k."""
    groups: Mapping[str, pd.Categorical]
    """By the caption of its plot."""
    notes: Sequence[str]
    """How it was scored, and what was left out."""
    first_choices: pd.Series
    answers: pd.Series
    """Row for row with the `first_choices`, which may be a sample."""
    catalogue: int
    is_of_a_file: bool = False
    """Whether all runs were given the same targets, of which each leaves out what it trained on."""
    caveats: Sequence[str] = ()
    """What the verdict must not be read without."""
    advice: Mapping[int, str] = dataclasses.field(default_factory=dict)
    """What to try, by the sign of the model's lead over the best baseline."""
    entries: tuple[np.ndarray, np.ndarray] | None = None
    """The probability of each entry of the lists, and whether it was right."""

    def within_k(self, name: str = MODEL) -> np.ndarray:
        """The ranks, with any beyond k as misses."""
        return np.where(self.ranks[name] <= self.k, self.ranks[name], MISS)

    @property
    def baselines(self) -> list[str]:
        """Their names, best first."""
        names = [name for name in self.ranks if name not in (MODEL, LIVE)]
        return sorted(names, key=lambda name: -np.count_nonzero(self.within_k(name)))

    def against(self, baseline: str) -> Difference:
        """In the hit rate."""
        return _paired(self.within_k(baseline), self.within_k())["accuracy"]


@dataclasses.dataclass(frozen=True, eq=False)
class ReportedRun:
    """All that is shown of one run."""

    name: RunName
    is_generated: bool
    facts: Mapping[str, str]
    scored: Scored | str
    """Or why it has no scores."""
    curves: Sequence[pd.DataFrame]
    embedding_map: Block
    examples: Block | None
    further: Sequence[Block] = ()


Cohort = dict[RunName, Scored]
"""Runs with the same targets, counts and baselines, which may share a plot."""


@dataclasses.dataclass(frozen=True)
class RunPair:
    """How far run b differs from the earlier run a, on the targets of both."""

    a: RunName
    b: RunName
    targets: int
    left_out: int
    by_measure: Mapping[str, Difference]


def cohorts(runs: Cohort) -> list[Cohort]:
    """Each run joins the first that it can, and gets any baseline that only others there have."""
    found: list[Cohort] = []
    for name, scored in runs.items():
        alike = (c for c in found if all(_are_alike(scored, other) for other in c.values()))
        if (cohort := next(alike, None)) is None:
            found.append(cohort := {})
        cohort[name] = scored
    for cohort in found:
        baselines = {name: run.ranks[name] for run in cohort.values() for name in run.baselines}
        for name, run in cohort.items():
            cohort[name] = dataclasses.replace(run, ranks={**baselines, **run.ranks})
    return found


def pairs(runs: Cohort) -> list[RunPair]:
    """Each run with the best earlier one that was scored on its targets, if there is any."""
    found, named = [], list(runs.items())
    for n, (name, b) in enumerate(named):
        for earlier, a in sorted(named[:n], key=lambda run: -np.mean(run[1].within_k() != MISS)):
            rows = a.keys.get_indexer(b.keys)
            shared = np.count_nonzero(rows >= 0)
            others = len(a.keys) + len(b.keys) - 2 * shared
            if shared and (a.is_of_a_file or not others):
                by_measure = _paired(a.within_k()[rows[rows >= 0]], b.within_k()[rows >= 0])
                found.append(RunPair(earlier, name, int(shared), int(others), by_measure))
                break
    return found


def _paired(a: np.ndarray, b: np.ndarray) -> dict[str, Difference]:
    return differences(a, b, np.arange(len(a)))


def _are_alike(a: Scored, b: Scored) -> bool:
    return (
        a.keys.equals(b.keys)
        and list(a.groups) == list(b.groups)
        and all(a.groups[caption].equals(b.groups[caption]) for caption in a.groups)
        and all(
            np.array_equal(a.within_k(name), b.within_k(name))
            for name in set(a.baselines) & set(b.baselines)
        )
    )
