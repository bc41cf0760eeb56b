"""Flags that several commands have, and flags made from a config's fields."""

import dataclasses
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from absl import flags

from jaxtrip.trips.config import K

_DEFINERS: dict[type, Callable[..., Any]] = {
    bool: flags.DEFINE_bool,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
    tuple: flags.DEFINE_list,
}


class _PathParser(flags.ArgumentParser):
    def parse(self, argument: Any) -> Path:
        # An unset shell variable must not pass for the current folder.
        if not argument:
            raise ValueError("it is empty")
        return Path(argument).expanduser()


def define_path(values: flags.FlagValues, name: str, meaning: str, required: bool = True) -> None:
    flags.DEFINE(_PathParser(), name, None, meaning + " Required." * required, values)
    if required:
        message = "it is required"
        flags.register_validator(name, lambda path: path is not None, message, values)


def define_paths(values: flags.FlagValues, name: str, meaning: str, required: bool = True) -> None:
    """A flag that may be repeated."""
    meaning += " Required." * required
    flags.DEFINE_multi(_PathParser(), flags.ArgumentSerializer(), name, [], meaning, values)
    if required:
        flags.register_validator(name, bool, "it is required", values)


def define_k(values: flags.FlagValues, default: int = K) -> None:
    flags.DEFINE_integer("k", default, "The length of each list.", flag_values=values)


def define_date_order(values: flags.FlagValues) -> None:
    meaning = "For a table whose dates could be either."
    flags.DEFINE_enum("date_order", None, ["day_first", "month_first"], meaning, values)


def define_json(values: flags.FlagValues) -> None:
    flags.DEFINE_bool("json", False, "Print the figures as JSON.", flag_values=values)


def define_config(values: flags.FlagValues, config_type: type) -> None:
    for field in dataclasses.fields(config_type):
        define_field(values, field, field.default)


def define_field(
    values: flags.FlagValues, field: dataclasses.Field, default: Any, remark: str = ""
) -> None:
    meaning = field.metadata["help"] + remark
    if "choices" in field.metadata:
        meaning += f" One of: {', '.join(field.metadata['choices'])}."
    _DEFINERS[type(field.default)](field.name, default, meaning, flag_values=values)


def given_settings(values: flags.FlagValues, config_type: type) -> dict[str, Any]:
    """The config's fields that the user set."""
    names = (field.name for field in dataclasses.fields(config_type))
    return {name: values[name].value for name in names if values[name].present}


def show(values: flags.FlagValues, figures: dict[str, Any], text: object) -> None:
    print(json.dumps(figures, indent=2) if values.json else printable(str(text)))


def printable(text: str) -> str:
    """Users' text must not pass for commands to the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)
