"""How every script starts, and the flags that several have.

A script defines its flags under `if __name__ == "__main__"`, so importing it defines none, and only
its `main` reads them. The rest takes arguments, as it must in a spawned process.
"""

from collections.abc import Callable, Collection

from absl import app, flags, logging

TRIPS = "A table, or a folder of the challenge's files."

# A flag that is defined here belongs to the calling script, and shows in its --help.
flags.disclaim_key_flags()


def run(main: Callable[[], int | None]) -> None:
    """Parses the flags, calls `main`, and exits with the status that it returns."""

    def call_main(arguments: list[str]) -> int | None:
        if len(arguments) > 1:
            raise app.UsageError(f"Unexpected argument {arguments[1]!r}. Write lists as a,b.")
        return main()

    # At absl's default, Orbax and gensim would log their every step.
    logging.set_verbosity(logging.WARNING)
    app.run(call_main)


def define_data_and_output(data_help: str = TRIPS) -> None:
    """Defines --data and --output."""
    flags.DEFINE_string("data", None, data_help, required=True)
    define_output()


def define_output() -> None:
    """Defines --output."""
    flags.DEFINE_string("output", None, "A folder for results and runs.", required=True)


def define_training_flags(epochs: int) -> None:
    """Defines --data, --output, --fold, --epochs and --test."""
    flags.DEFINE_string("test", None, "A log of which every prefix of 3,000 sessions is scored.")
    define_data_and_output()
    flags.DEFINE_string("fold", "0", "Which of the ten folds to train: 3, 0,1 or all.")
    flags.DEFINE_integer("epochs", epochs, "Passes over the training trips.")


def define_hotel_flags() -> None:
    """Defines --data, --output and --validation."""
    define_data_and_output("The folder that holds the real data sets.")
    flags.DEFINE_bool("validation", False, "Score a part of each training set, not the test set.")


def define_only(choices: Collection[str], what: str, is_all_by_default: bool = True) -> None:
    """Defines --only, a list of some of the `choices`."""
    names = ", ".join(choices)
    default = list(choices) if is_all_by_default else []
    flags.DEFINE_list("only", default, f"The {what} to run, of: {names}.")
    flags.register_validator("only", set(choices).issuperset, f"choose from {names}")
