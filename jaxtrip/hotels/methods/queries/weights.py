"""Fits the weights of a completion's features, by typing the searches of held-out users."""

from collections.abc import Iterator

import numpy as np
from scipy.special import log_softmax

from jaxtrip.data.actions import Action
from jaxtrip.data.events import Events
from jaxtrip.hotels.methods.queries.completion import Completer
from jaxtrip.hotels.methods.queries.state import QueriesState
from jaxtrip.hotels.model.inventory import Inventory

_EXAMPLES, _RIVALS, _EARLIER = 2000, 200, 10
_LATER_WORD = 0.1
"""A log has no keystrokes. This share of names is taken to be typed from a later word on."""
_PRIOR_STRENGTH = 2.0


def fit_weights(
    completer: Completer, inventory: Inventory, events: Events, rng: np.random.Generator
) -> np.ndarray:
    """Maximises the likelihood of the places that the `events`' users chose."""
    from scipy.optimize import minimize

    prior, examples = QueriesState().weights, []
    column_of = np.full(len(inventory), -1)
    column_of[completer.places] = np.arange(len(completer.places))
    for typed, earlier, place in _typed_searches(inventory, events, rng):
        features, target = completer.features(typed, earlier), column_of[place]
        scores = prior @ features
        scores[target] = np.inf
        examples.append(features[:, np.argsort(-scores, kind="stable")[:_RIVALS]].T)
    if not examples:
        return prior
    table = np.array(examples, float)  # [example, place, feature], with the chosen place first.

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logs, change = log_softmax(table @ weights, axis=1), weights - prior
        gradient = np.tensordot(np.exp(logs), table, 2) - table[:, 0].sum(axis=0)
        penalty = _PRIOR_STRENGTH * change @ change / 2
        return penalty - logs[:, 0].sum(), gradient + _PRIOR_STRENGTH * change

    return minimize(loss, prior, jac=True, bounds=[(0, None)] * len(prior)).x


def _typed_searches(
    inventory: Inventory, events: Events, rng: np.random.Generator
) -> Iterator[tuple[str, list[str], int]]:
    """What was typed, the searches before, and the known place that was chosen.

    That is a part of the place's name, or of the free text that came just before it.
    """
    places, spelled = inventory.encode(events), events.frame["item"].astype(object).to_numpy()
    first_rows = events.starts[events.session_of_row]
    rows = events.first_interests()
    rows = rows[inventory.counts[places[rows]] > 0]
    after_text = rows[(rows > first_rows[rows]) & (events.actions[rows - 1] == Action.TEXT)]
    typed_rows, chosen_rows = np.append(rows, after_text - 1), np.append(rows, after_text)
    for n in rng.permutation(len(typed_rows))[:_EXAMPLES]:
        row, text = typed_rows[n], spelled[typed_rows[n]]
        if row != chosen_rows[n]:
            typed = text[: rng.integers(len(text) // 2, 2 * len(text) + 1)]
        else:
            words = text.split()
            start = rng.integers(len(words)) if rng.random() < _LATER_WORD else 0
            typed = " ".join(words[start:])[: rng.geometric(0.2) - 1]
        yield typed, [*spelled[max(first_rows[row], row - _EARLIER) : row]], places[chosen_rows[n]]
