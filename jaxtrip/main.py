"""The command line: `jaxtrip` and `python -m jaxtrip.main`."""

import itertools
import logging
import os
import signal
import sys
from collections.abc import Sequence

from absl import flags

from jaxtrip.cli import options, usage
from jaxtrip.cli.commands import COMMANDS
from jaxtrip.core.errors import JaxtripError


class _Terminated(BaseException):
    pass


def main(arguments: Sequence[str] | None = None) -> int:
    before = signal.signal(signal.SIGTERM, _terminate)
    try:
        _run(list(sys.argv[1:] if arguments is None else arguments))
    except flags.Error as error:
        return _fail(f"{error}".rstrip(".") + ". See --help", 2)
    except BrokenPipeError:  # As when the output goes to `head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + 13
    except (JaxtripError, OSError) as error:
        return _fail(str(error), 1)
    except MemoryError:
        return _fail("out of memory: what was saved is kept", 1)
    except KeyboardInterrupt:
        return _fail("interrupted: what was saved is kept", 128 + signal.SIGINT)
    except _Terminated:
        return _fail("terminated: what was saved is kept", 128 + signal.SIGTERM)
    finally:
        signal.signal(signal.SIGTERM, before)
    return 0


def _terminate(*_: object) -> None:
    raise _Terminated


def _run(arguments: list[str]) -> None:
    words = list(itertools.takewhile(lambda word: not word.startswith("-"), arguments))
    words = words[: 2 if words[:1] == ["hotels"] else 1]
    name, arguments = " ".join(words) or "train", arguments[len(words) :]
    if name == "hotels":
        print(usage.of_group(name, COMMANDS))
        return
    if name not in COMMANDS:
        raise JaxtripError(f"there is no command {name!r}: choose from {', '.join(COMMANDS)}")
    # A registry per command, so that names may repeat and no library's flags get in.
    command, values = COMMANDS[name], flags.FlagValues()
    command.define_flags(values)
    if {"data", "events"} & set(values):
        options.define_date_order(values)
    if {"--help", "-h"} & set(arguments):
        print(usage.describe(name, COMMANDS, values))
        return
    if stray := values(["jaxtrip", *arguments])[1:]:
        raise flags.Error(f"unexpected argument {stray[0]!r}: the command goes first, then --flags")
    from jaxtrip.core.devices import cache_compilations
    from jaxtrip.data.dates import date_order

    cache_compilations()
    _hush_orbax()
    with date_order(values.date_order if "date_order" in values else None):
        command.run(values)


def _hush_orbax() -> None:
    """After a failed save, each of its threads and late callbacks would print a traceback."""
    for library in ("absl", "asyncio"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    usual = sys.unraisablehook
    sys.unraisablehook = lambda own: "Event loop is closed" in str(own.exc_value) or usual(own)


def _fail(message: str, status: int) -> int:
    print(f"jaxtrip: {options.printable(message)}", file=sys.stderr)
    return status


if __name__ == "__main__":
    sys.exit(main())
