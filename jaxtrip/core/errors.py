"""The one exception that users are meant to see."""


class JaxtripError(ValueError):
    """A fault in the input, the settings or a workdir. Its message names the cause."""


class FieldError(JaxtripError):
    """A fault in one field of a request, such as stays.0.checkin."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field} {problem}")
        self.field = field
