"""The exceptions that users are meant to see."""


class JaxtripError(ValueError):
    """A fault in the input, the settings or a workdir.

    Args:
        message: Names the cause and, where there is one, the remedy. A flag that it names is a
            keyword of the same name: of the call, its config, its columns or `jaxtrip.reading`.

    Example:
        >>> try:
        ...     jaxtrip.Config(epochs=0)
        ... except jaxtrip.JaxtripError as error:
        ...     print(error)
        epochs must be at least 1, not 0
    """


class DamageError(JaxtripError):
    """A file of a workdir is missing, or was read in full and is not what was saved."""


class FieldError(JaxtripError):
    """A fault in one field of a request, such as stays.0.checkin."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(field, problem)  # Pickle rebuilds an exception from these arguments.
        self.field, self.problem = field, problem

    def __str__(self) -> str:
        return f"{self.field} {self.problem}"


def is_out_of_device_memory(error: BaseException) -> bool:
    """Whether XLA failed for lack of memory. It has no class of error for that."""
    return isinstance(error, RuntimeError | ValueError) and "RESOURCE_EXHAUSTED" in str(error)
