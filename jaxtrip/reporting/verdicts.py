"""The sentences that a report opens with."""

from collections.abc import Sequence

import numpy as np

from jaxtrip.core.numerics.paired import Difference, clear_sign
from jaxtrip.reporting.runs import RunName, RunPair, Scored, cohorts
from jaxtrip.trips.evaluation.report import LIVE


def verdict_on(scored: Scored | str) -> str:
    """How often a run is right, and whether that beats the best baseline, after its name."""
    if isinstance(scored, str):
        return f"has no scores: {scored}"
    best = scored.baselines[0]
    found = scored.against(best)
    sign, baseline = clear_sign(found), f"the best simple baseline, {best}, at {found.a:.1%}"
    outcome = {1: "beats", -1: "is worse than", 0: "cannot be told from"}[sign]
    sentences = [
        f"has the right {scored.subject} among its first {scored.k} for {found.b:.1%} of "
        f"{len(scored.keys):,} {scored.sample}.",
        f"That {outcome} {baseline}: {_in_points(found)}.",
    ]
    if LIVE in scored.ranks:
        live = np.mean(scored.within_k(LIVE) > 0)
        sentences.append(f"Told nothing of the next stay, as in live use, it has {live:.1%}.")
    sentences += scored.caveats
    if sign in scored.advice:
        sentences.append(f"Try {scored.advice[sign]}.")
    return " ".join(sentences)


def comparisons(runs: dict[RunName, Scored], pairs: Sequence[RunPair]) -> list[str]:
    """Which run is the better one, and which cannot be compared."""
    sentences = []
    for pair in pairs:
        found = pair.by_measure["accuracy"]
        outcomes = {1: "is better than", -1: "is worse than", 0: "cannot be told from"}
        sentences.append(
            f"{pair.b.letter} {outcomes[clear_sign(found)]} {pair.a.letter} on the same "
            f"{pair.targets:,} targets: {_in_points(found)}."
        )
    sets = {name: [name] for name in runs}
    for pair in pairs:
        sets[pair.b] = sets[pair.a]
        sets[pair.a].append(pair.b)
    apart = [*dict.fromkeys(" and ".join(n.letter for n in names) for names in sets.values())]
    if len(apart) > 1:
        sentences.append(
            f"These were scored on different targets, so their scores cannot be compared: "
            f"{'; '.join(apart)}. Each stands beside its own baselines."
        )
    if len(cohorts(runs)) > len(apart):
        sentences.append(
            "Some runs with the same targets have baselines of their own, since their training "
            "data, its sessions or its catalogue differ."
        )
    return sentences


def _in_points(found: Difference) -> str:
    change = f"{100 * found.difference:+z.1f} points"
    if found.interval is None:
        return f"{change}, on too few targets to tell"
    low, high = found.interval
    return f"{change}, with a 95% interval of {100 * low:+z.1f} to {100 * high:+z.1f}"
