"""The sections that reports on trips and on hotels have in common."""

from collections.abc import Sequence

import pandas as pd

from jaxtrip.core.numerics.metrics import reciprocal, summarise
from jaxtrip.core.numerics.paired import Difference
from jaxtrip.core.score_tables import MODEL
from jaxtrip.reporting import figures
from jaxtrip.reporting.baselines import MEANINGS
from jaxtrip.reporting.blocks import GREY, Block, paragraphs
from jaxtrip.reporting.figures import Line
from jaxtrip.reporting.runs import Cohort, ReportedRun, RunPair, Scored, cohorts
from jaxtrip.trips.evaluation.report import LIVE


def sections(
    runs: Sequence[ReportedRun], scored: Cohort, pairs: Sequence[RunPair]
) -> dict[str, list[Block]]:
    """The blocks under each heading that has any."""
    facts = pd.DataFrame({"run": str(run.name), **run.facts} for run in runs)
    found = {"Runs": [Block("", table=facts, is_wide=True)]}
    found["Run against run"] = [_differences(pair, scored[pair.b]) for pair in pairs]
    for cohort in (groups := cohorts(scored)):
        whose = f": {', '.join(name.letter for name in cohort)}" if len(groups) > 1 else ""
        found[f"Beside the baselines{whose}"] = _beside_baselines(cohort)
        found[f"Where it is right{whose}"] = _by_groups(cohort)
        found[f"What it recommends{whose}"] = [*_calibration(cohort), _coverage(cohort)]
    found["Booked hotels"] = [block for run in runs for block in run.further]
    found["Learning curves"] = [block for run in runs for block in _curves(run)]
    found["Map of the embeddings"] = [run.embedding_map for run in runs]
    found["Examples"] = [run.examples for run in runs if run.examples]
    return {heading: blocks for heading, blocks in found.items() if blocks}


def _differences(pair: RunPair, scored: Scored) -> Block:
    def row(name: str, found: Difference) -> dict[str, str]:
        interval = _interval(found.interval, "+.3f") if found.interval else "(too few)"
        return {
            "": name,
            pair.a.letter: f"{found.a:.3f}",
            pair.b.letter: f"{found.b:.3f}",
            "difference (95% interval)": f"{found.difference:+.3f} {interval}",
        }

    names = {"accuracy": scored.measure, "mrr": f"MRR@{scored.k}", "ndcg": f"NDCG@{scored.k}"}
    caption = f"{pair.b.letter} less {pair.a.letter}, paired over {pair.targets:,} targets."
    if pair.left_out:
        caption += f" Left out: {pair.left_out:,} that only one of them was scored on."
    rows = [row(names[measure], found) for measure, found in pair.by_measure.items()]
    return Block(caption, table=pd.DataFrame(rows))


def _interval(ends: tuple[float, float], form: str) -> str:
    return f"({ends[0]:{form}} to\N{NO-BREAK SPACE}{ends[1]:{form}})"


def _beside_baselines(cohort: Cohort) -> list[Block]:
    first = next(iter(cohort.values()))
    lines, rows = [], []

    def add(line: Line, scored: Scored, scorer: str) -> None:
        scores = summarise(scored.within_k(scorer))
        lines.append((line, scores))
        hits = f"{scores.accuracy:.3f} {_interval(scores.interval, '.3f')}"
        rows.append([line.name, hits, f"{reciprocal(scored.ranks[scorer]).mean():.3f}"])

    for name, scored in cohort.items():
        add(Line(str(name), name.colour, name.letter), scored, MODEL)
        if LIVE in scored.ranks:
            add(Line(live := f"{name.letter}, live", name.colour, live), scored, LIVE)
    for baseline in first.baselines:
        add(Line(baseline, GREY, baseline), first, baseline)
    table = pd.DataFrame(rows, columns=["", f"{first.measure} (95% interval)", first.mrr])
    reading = (
        f"{first.measure} is the share of lists of {first.k} that hold the right answer. MRR is "
        f"the mean of one over its rank, {'within them' if '@' in first.mrr else 'however low'}."
    )
    if any(LIVE in scored.ranks for scored in cohort.values()):
        reading += " Live is told nothing of the stay to predict, such as its dates."
    meanings = pd.DataFrame({"baseline": first.baselines})
    meanings["recommends"] = meanings["baseline"].map(MEANINGS)
    caption = f"{len(first.keys):,} {first.sample}, with 95% intervals."
    return [
        figures.intervals(caption, first.measure, lines),
        Block(reading, table=table),
        Block("A baseline only counts, in the same training data.", table=meanings),
        *paragraphs(*_notes(cohort)),
    ]


def _notes(cohort: Cohort) -> list[str]:
    """Each once. One that is not true of all the runs says whose it is."""
    owners: dict[str, list[str]] = {}
    for name, scored in cohort.items():
        for note in scored.notes:
            owners.setdefault(note, []).append(name.letter)
    return [
        note if len(letters) == len(cohort) else f"{', '.join(letters)}: {note}"
        for note, letters in owners.items()
    ]


def _by_groups(cohort: Cohort) -> list[Block]:
    first = next(iter(cohort.values()))
    best = first.baselines[0]
    ranks = {Line(str(name), name.colour): scored.within_k() for name, scored in cohort.items()}
    ranks[Line(f"{best}, the best baseline", GREY)] = first.within_k(best)
    return [
        figures.by_group(caption, first.measure, groups, ranks)
        for caption, groups in first.groups.items()
    ]


def _calibration(cohort: Cohort) -> list[Block]:
    bins = {
        name: figures.calibration_bins(*scored.entries)
        for name, scored in cohort.items()
        if scored.entries
    }
    sentences = ["Calibration. Above the diagonal the model is too modest, and below it too sure."]
    for name, table in bins.items():
        top, whose = table.iloc[-1], "The" if name.number is None else f"{name.letter}'s"
        sentences.append(
            f"{whose} {top['entries']:,.0f} surest entries were given {top['given']:.0%} on "
            f"average, and {top['right']:.0%} were right."
        )
    lines = {Line(str(name), name.colour): table for name, table in bins.items()}
    return [figures.calibration(" ".join(sentences), lines)] if bins else []


def _coverage(cohort: Cohort) -> Block:
    first = next(iter(cohort.values()))
    items = {Line(str(name), name.colour): scored.first_choices for name, scored in cohort.items()}
    items[Line("the right answers", GREY)] = first.answers
    caption = (
        f"Coverage. For {len(first.answers):,} targets, how far the first recommendations spread "
        f"over the {first.catalogue:,} items, beside as many right answers. A steep line repeats "
        "a few items."
    )
    return figures.coverage(caption, items)


def _curves(run: ReportedRun) -> list[Block]:
    """Each run has plots of its own, since losses of different kinds share no scale."""
    captions = {"loss": "Training loss", "accuracy": "Validation accuracy, before any reranker"}
    ending = ", a line for each fold." if len(run.curves) > 1 else "."
    line = Line(str(run.name), run.name.colour)
    return [
        figures.curves(caption + ending, column, line, run.curves)
        for column, caption in captions.items()
        if column in run.curves[0] and len(run.curves[0])
    ]
