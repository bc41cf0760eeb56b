"""The command line: `jaxtrip` and `python -m jaxtrip.main`."""

import sys
from collections.abc import Sequence

from absl import flags

from jaxtrip.cli import evaluate, predict, score, synth, train, usage
from jaxtrip.core.errors import JaxtripError

_COMMANDS = {
    "train": train,
    "predict": predict,
    "evaluate": evaluate,
    "score": score,
    "synth": synth,
}


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        _run(list(sys.argv[1:] if arguments is None else arguments))
    except flags.Error as error:
        return _fail(f"{error}".rstrip(".") + ". See --help", 2)
    except (JaxtripError, OSError) as error:
        return _fail(str(error), 1)
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    return 0


def _run(arguments: list[str]) -> None:
    name = arguments.pop(0) if arguments and not arguments[0].startswith("-") else "train"
    if name not in _COMMANDS:
        raise JaxtripError(f"there is no command {name!r}: choose from {', '.join(_COMMANDS)}")
    # A registry per command, so that names may repeat and no library's flags get in.
    command, values = _COMMANDS[name], flags.FlagValues()
    command.define_flags(values)
    if {"--help", "-h"} & set(arguments):
        print(usage.describe(name, _COMMANDS, values))
        return
    if stray := values(["jaxtrip", *arguments])[1:]:
        raise flags.Error(f"unexpected argument {stray[0]!r}: the command goes first, then --flags")
    command.run(values)


def _fail(message: str, status: int) -> int:
    print(f"jaxtrip: {message}", file=sys.stderr)
    return status


if __name__ == "__main__":
    sys.exit(main())
