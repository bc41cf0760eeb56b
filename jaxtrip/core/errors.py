"""The one exception that users are meant to see."""


class JaxtripError(ValueError):
    """A fault in the input, the settings or a workdir. Its message names the cause."""
