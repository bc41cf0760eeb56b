"""The text of --help."""

import textwrap
from collections.abc import Mapping
from types import ModuleType

from absl import flags


def describe(name: str, commands: Mapping[str, ModuleType], values: flags.FlagValues) -> str:
    lines = [f"usage: jaxtrip {'[train]' if name == 'train' else name} [flags]", ""]
    lines += [str(commands[name].__doc__), "", "flags:"]
    for flag in (values[flag_name] for flag_name in values):
        if flag.boolean:
            spelling = f"--{flag.name}" + f", --no{flag.name}" * (flag.default is not False)
        else:
            spelling = (
                f"--{flag.name}={'...' if flag.default in (None, [], (), '') else flag.default}"
            )
        lines.append(_entry(spelling, flag.help))
    lines.append(_entry("--flagfile=...", "A file of more flags, one to a line."))
    if name == "train":
        lines += ["", "other commands, each with its own --help:"]
        lines += [
            _entry(other, str(own.__doc__)) for other, own in commands.items() if other != name
        ]
    return "\n".join(lines)


def of_group(group: str, commands: Mapping[str, ModuleType]) -> str:
    lines = [f"usage: jaxtrip {group} COMMAND [flags]", "", "commands, each with its own --help:"]
    own = {name: command for name, command in commands.items() if name.startswith(group)}
    return "\n".join(lines + [_entry(n.split()[1], str(c.__doc__)) for n, c in own.items()])


def _entry(term: str, meaning: str) -> str:
    return textwrap.fill(meaning, 100, initial_indent=f"  {term:<25} ", subsequent_indent=" " * 28)
