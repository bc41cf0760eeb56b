"""The command line: `jaxtrip` and `python -m jaxtrip.main`."""

import contextlib
import itertools
import os
import signal
import sys
from collections.abc import Sequence

from absl import flags

import jaxtrip
from jaxtrip.cli import options, usage
from jaxtrip.cli.commands import COMMANDS
from jaxtrip.core.errors import JaxtripError, is_out_of_device_memory
from jaxtrip.data.io.options import ReadOptions

_TABLE_FLAGS = {"data", "events", "catalog", "predictions", "names", "places"}
_SIGPIPE = 13


class _Terminated(BaseException):
    pass


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command, and returns its exit status. A fault ends in one line on stderr."""
    usual_handler = signal.signal(signal.SIGTERM, _terminate)
    try:
        _run(list(sys.argv[1:] if arguments is None else arguments))
    except flags.Error as error:
        return _fail(f"{error}".rstrip(".") + ". See --help", 2)
    except BrokenPipeError:  # As when the output goes to `head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + _SIGPIPE
    except (JaxtripError, OSError) as error:
        return _fail(str(error), 1)
    except Exception as error:
        if not isinstance(error, MemoryError) and not is_out_of_device_memory(error):
            raise
        return _fail("out of memory: what was saved is kept", 1)
    except KeyboardInterrupt:
        return _fail("interrupted: what was saved is kept", 128 + signal.SIGINT)
    except _Terminated:
        return _fail("terminated: what was saved is kept", 128 + signal.SIGTERM)
    finally:
        signal.signal(signal.SIGTERM, usual_handler)
    return 0


def _run(arguments: list[str]) -> None:
    if arguments == ["--version"]:
        print(f"jaxtrip {jaxtrip.__version__}")
        return
    name, arguments = _split_command(arguments)
    if name == "hotels":
        print(usage.describe_group(name, COMMANDS))
        return
    if name not in COMMANDS:
        raise JaxtripError(f"there is no command {name!r}: choose from {', '.join(COMMANDS)}")
    # A registry per command, so that names may repeat and no library's flags get in.
    command, values = COMMANDS[name], flags.FlagValues()
    command.define_flags(values)
    reads_tables = bool(_TABLE_FLAGS & set(values))
    if reads_tables:
        options.define_config(values, ReadOptions, "reading files")
    if {"--help", "-h"} & set(arguments):
        print(usage.describe_command(name, COMMANDS, values))
        return
    if stray := values(["jaxtrip", *arguments])[1:]:
        raise flags.Error(f"unexpected argument {stray[0]!r}: the command goes first, then --flags")
    with contextlib.ExitStack() as stack:
        if reads_tables:
            stack.enter_context(jaxtrip.reading(**options.given_settings(values, ReadOptions)))
        if getattr(command, "USES_JAX", True):
            from jaxtrip.core.runs.devices import compilation_cache

            stack.enter_context(compilation_cache())
        command.run(values)


def _split_command(arguments: list[str]) -> tuple[str, list[str]]:
    """The command's name, which is "train" if none is given, and the arguments after it."""
    words = list(itertools.takewhile(lambda word: not word.startswith("-"), arguments))
    words = words[:2] if words[:1] == ["hotels"] else words[:1]
    return " ".join(words) or "train", arguments[len(words) :]


def _terminate(*_: object) -> None:
    raise _Terminated


def _fail(message: str, status: int) -> int:
    print(f"jaxtrip: {options.printable(message)}", file=sys.stderr)
    return status


if __name__ == "__main__":
    sys.exit(main())
