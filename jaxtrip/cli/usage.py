"""The text of --help."""

import textwrap
from collections.abc import Mapping
from types import ModuleType

from absl import flags

from jaxtrip.cli import options


def describe_command(
    name: str, commands: Mapping[str, ModuleType], values: flags.FlagValues
) -> str:
    """One command's flags, by group. For `train`, the default, also the other commands."""
    sections: dict[str, list[str]] = {"flags": []}
    for flag_name in values:
        heading, flag = options.group_of(values, flag_name) or "flags", values[flag_name]
        sections.setdefault(heading, []).append(_entry(_spelling(flag), flag.help))
    sections["flags"].append(_entry("--flagfile=...", "A file of more flags, one to a line."))
    if name == "train":
        sections["other commands, each with its own --help"] = [
            _entry(other, str(command.__doc__))
            for other, command in commands.items()
            if other != name
        ]
    lines = [f"usage: jaxtrip {'[train]' if name == 'train' else name} [flags]", ""]
    lines.append(str(commands[name].__doc__))
    for heading, entries in sections.items():
        lines += ["", f"{heading}:", *entries]
    return "\n".join(lines)


def describe_group(group: str, commands: Mapping[str, ModuleType]) -> str:
    """The commands whose name begins with `group`."""
    lines = [f"usage: jaxtrip {group} COMMAND [flags]", "", "commands, each with its own --help:"]
    for name, command in commands.items():
        if name.startswith(f"{group} "):
            lines.append(_entry(name.removeprefix(f"{group} "), str(command.__doc__)))
    return "\n".join(lines)


def _spelling(flag: flags.Flag) -> str:
    if flag.boolean:
        return f"--{flag.name}" if flag.default is False else f"--{flag.name}, --no{flag.name}"
    has_default = flag.default not in (None, [], (), "")
    return f"--{flag.name}={flag.default if has_default else '...'}"


def _entry(term: str, help: str) -> str:
    return textwrap.fill(help, 100, initial_indent=f"  {term:<25} ", subsequent_indent=" " * 28)
