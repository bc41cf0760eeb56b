"""Prints the rules that ship with types or concepts, to edit and give to fit."""

from absl import flags


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_enum("method", "types", ["types", "concepts"], "types or concepts.", values)


def run(values: flags.FlagValues) -> None:
    from jaxtrip.hotels.methods.registry import shipped_rules

    print(shipped_rules(values.method), end="")
