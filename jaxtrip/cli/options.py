"""Flags that several commands have, and flags made from a config's fields."""

import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from absl import flags

from jaxtrip.core.settings import SettingInfo, Settings, describe_settings
from jaxtrip.data.io.options import ReadOptions

_DEFINERS: dict[type, Callable[..., object]] = {
    bool: flags.DEFINE_bool,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
    tuple: flags.DEFINE_list,
}
_GROUP_PREFIX = "group: "
VECTOR_FORMATS = "A table such as .parquet, or word2vec's text (.txt, .vec, .w2v) or binary (.bin)."


class _PathParser(flags.ArgumentParser):
    def parse(self, argument: str) -> Path:
        # An unset shell variable must not be taken for the current folder.
        if not argument:
            raise ValueError("it is empty")
        return Path(argument).expanduser()


def define_path(values: flags.FlagValues, name: str, help: str, required: bool = True) -> None:
    """A flag whose value is a `Path`."""
    flags.DEFINE(_PathParser(), name, None, f"{help} Required." if required else help, values)
    if required:
        flags.register_validator(name, lambda path: path is not None, "it is required", values)


def define_paths(values: flags.FlagValues, name: str, help: str, required: bool = True) -> None:
    """A path flag that may be repeated."""
    help = f"{help} Required." if required else help
    flags.DEFINE_multi(_PathParser(), flags.ArgumentSerializer(), name, [], help, values)
    if required:
        flags.register_validator(name, bool, "it is required", values)


def define_k(values: flags.FlagValues, default: int) -> None:
    """--k"""
    flags.DEFINE_integer("k", default, "The length of each list.", flag_values=values)


def define_json(values: flags.FlagValues) -> None:
    """--json, which `show` obeys."""
    flags.DEFINE_bool("json", False, "Print the figures as JSON.", flag_values=values)


def define_rules(values: flags.FlagValues, columns: str, candidates: str = "") -> None:
    """--where, over what `columns` names, and --candidates."""
    where = f'A condition on {columns}, such as "latitude>30". Repeat it for several.'
    flags.DEFINE_multi_string("where", [], where, values, **in_group("rules"))
    usual = "A table of the only ids to give. With a column of sessions, a list for each."
    candidates = candidates or usual
    flags.DEFINE(_PathParser(), "candidates", None, candidates, values, **in_group("rules"))


def define_config(
    values: flags.FlagValues, config_type: type[Settings], group: str | None = None
) -> None:
    """A flag for each field. `group` is the heading in --help of those that name none."""
    for info in describe_settings(config_type):
        define_setting(values, info, info.default, group=info.group or group)


def define_setting(
    values: flags.FlagValues,
    info: SettingInfo,
    default: object,
    remark: str = "",
    group: str | None = None,
) -> None:
    """A flag for one field of a config, with a `remark` after its help text."""
    define = _DEFINERS[info.value_type]
    define(info.name, default, info.description + remark, flag_values=values, **in_group(group))


def in_group(group: str | None) -> dict[str, Any]:
    """The arguments of absl's DEFINE functions that put a flag under a heading in --help."""
    # absl groups flags by the module that defines them, so a heading poses as one.
    return {"module_name": _GROUP_PREFIX + group} if group else {}


def group_of(values: flags.FlagValues, name: str) -> str | None:
    """The heading that a flag was put under, if any."""
    module = values.find_module_defining_flag(name) or ""
    return module.removeprefix(_GROUP_PREFIX) if module.startswith(_GROUP_PREFIX) else None


def given_settings(values: flags.FlagValues, config_type: type[Settings]) -> dict[str, Any]:
    """The config's fields that the user set."""
    names = (info.name for info in describe_settings(config_type))
    return {name: values[name].value for name in names if values[name].present}


def reading_flags(values: flags.FlagValues) -> list[str]:
    """Those that were given, for a suggested command that reads the same file."""
    given = given_settings(values, ReadOptions)
    return [f"--{name}={','.join(v) if isinstance(v, list) else v}" for name, v in given.items()]


def show(values: flags.FlagValues, figures: Mapping[str, object], text: object) -> None:
    """Prints a command's result: the `figures` with --json, and otherwise the `text`."""
    print(json.dumps(figures, indent=2) if values.json else printable(str(text)))


def show_export(values: flags.FlagValues, count: int) -> None:
    """Says that so many vectors went to the --output."""
    figures = {"output": str(values.output), "vectors": count}
    show(values, figures, f"Wrote {count:,} vectors to {values.output}.")


def printable(text: str) -> str:
    """Escapes control characters, so that users' text cannot give commands to the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)
