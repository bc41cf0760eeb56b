"""Every command, by the words that choose it."""

from types import ModuleType

from jaxtrip.cli import report, serve
from jaxtrip.cli.hotels import compare as compare_hotels
from jaxtrip.cli.hotels import complete, fit, popular, rank, recommend, rules, search
from jaxtrip.cli.hotels import evaluate as evaluate_hotels
from jaxtrip.cli.hotels import inspect as inspect_hotels
from jaxtrip.cli.hotels import similar as similar_hotels
from jaxtrip.cli.hotels.upkeep import add, listing, remove
from jaxtrip.cli.hotels.upkeep import export as export_hotels
from jaxtrip.cli.trips import (
    compare,
    evaluate,
    explain,
    export,
    inspect,
    plan,
    predict,
    score,
    similar,
    synth,
    train,
)

COMMANDS: dict[str, ModuleType] = {
    "train": train,
    "inspect": inspect,
    "predict": predict,
    "plan": plan,
    "explain": explain,
    "similar": similar,
    "export": export,
    "evaluate": evaluate,
    "compare": compare,
    "score": score,
    "synth": synth,
    "report": report,
    "serve": serve,
    "hotels fit": fit,
    "hotels inspect": inspect_hotels,
    "hotels recommend": recommend,
    "hotels rank": rank,
    "hotels similar": similar_hotels,
    "hotels popular": popular,
    "hotels evaluate": evaluate_hotels,
    "hotels compare": compare_hotels,
    "hotels export": export_hotels,
    "hotels add": add,
    "hotels remove": remove,
    "hotels list": listing,
    "hotels search": search,
    "hotels complete": complete,
    "hotels rules": rules,
}
