"""Every command, by the words that choose it."""

from types import ModuleType

from jaxtrip.cli import evaluate, inspect, predict, report, score, serve, synth, train
from jaxtrip.cli.hotels import (
    add,
    complete,
    export,
    fit,
    listing,
    rank,
    recommend,
    rules,
    search,
    similar,
)
from jaxtrip.cli.hotels import evaluate as evaluate_hotels
from jaxtrip.cli.hotels import inspect as inspect_hotels

COMMANDS: dict[str, ModuleType] = {
    "train": train,
    "inspect": inspect,
    "predict": predict,
    "evaluate": evaluate,
    "score": score,
    "synth": synth,
    "report": report,
    "serve": serve,
    "hotels fit": fit,
    "hotels inspect": inspect_hotels,
    "hotels recommend": recommend,
    "hotels rank": rank,
    "hotels similar": similar,
    "hotels evaluate": evaluate_hotels,
    "hotels export": export,
    "hotels add": add,
    "hotels list": listing,
    "hotels search": search,
    "hotels complete": complete,
    "hotels rules": rules,
}
