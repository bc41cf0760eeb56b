"""What the reader is told: by the user, and by the run that it reads for."""

import codecs
import contextlib
import contextvars
import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.settings import Settings, document_settings, setting

if TYPE_CHECKING:  # The flags are made from this module, and --help must not wait for pandas.
    from jaxtrip.core.vocabulary import Vocabulary

DateOrder = Literal["day_first", "month_first", "year_first"]
ColumnFormats = dict[str, dict[str, str]]
"""What was decided for each column: its "date_order", "decimal" or "epoch_unit"."""
_SPELLED_OUT = {"tab": "\t", "\\t": "\t", "point": ".", "comma": ","}


@document_settings
@dataclasses.dataclass(frozen=True, kw_only=True)
class ReadOptions(Settings):
    """What cannot be told for sure from a file. Each is also a flag of the same name."""

    encoding: str = setting(
        "utf-8", "The encoding of all text files, such as cp1252, or of one, as a.csv:cp1252."
    )
    separator: str = setting("", "The separator of cells, if not a tab, semicolon, bar or comma.")
    header: tuple[str, ...] = setting((), "The names of the columns, for a file that has none.")
    sheet: str = setting("", "The sheet to read, if several have the columns.")
    decimal: str = setting("", "The decimal mark, point or comma, if 1.250 could be either.")
    date_order: DateOrder | None = setting(None, "How to read 01/02/16.")  # noqa: RUF009
    concealed: Literal["0", "none"] | None = setting(
        None, "Whether city 0 of bookings marks a stay to predict, or none does and 0 is a city."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("separator", "decimal"):
            given = getattr(self, name)
            object.__setattr__(self, name, _SPELLED_OUT.get(given, given))
        if self.decimal not in ("", ".", ","):
            raise JaxtripError(f"decimal must be point or comma, not {self.decimal!r}")
        if set(self.separator) & set('"\r\n'):
            raise JaxtripError("separator cannot hold a quote or a line break")
        for encoding in self._encodings().values():
            try:
                "".encode(codecs.lookup(encoding).name)
            except LookupError:
                raise JaxtripError(f"there is no text encoding {encoding!r}") from None

    def encoding_of(self, path: Path) -> str:
        """The encoding that was given for a file of this name, or else for all files."""
        encodings = self._encodings()
        return encodings.get(path.name, encodings.get("", "utf-8"))

    def _encodings(self) -> dict[str, str]:
        entries = (entry.rpartition(":") for entry in self.encoding.split(","))
        return {Path(file).name: encoding for file, _, encoding in entries}


@dataclasses.dataclass(frozen=True, eq=False)
class Conventions:
    """How a run's training data was read, so that later tables are read alike."""

    formats: ColumnFormats = dataclasses.field(default_factory=dict)
    vocabularies: Mapping[str, "Vocabulary"] = dataclasses.field(default_factory=dict)
    """The values that the run knows, by column or role. They keep their spelling."""
    roles: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """The column of each role of events, of a trip's "user", or of a catalogue's "item"."""
    ignored: tuple[str, ...] = ()
    """Columns of a usual name that were found not to have that role."""
    as_format_1: bool = False
    """Whether the run keeps the rules of workdir format 1, which broke ties by other hashes, took
    any number for a time, and did not look at users or at a second column for a time."""

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Conventions":
        """From run.json. The vocabularies are stored apart."""
        return cls(**{**stored, "ignored": tuple(stored["ignored"])})

    def to_stored(self) -> dict[str, object]:
        """For run.json."""
        return {name: value for name, value in vars(self).items() if name != "vocabularies"}


_options = contextvars.ContextVar("read_options", default=ReadOptions())  # noqa: B039
current_options = _options.get


@contextlib.contextmanager
def reading(**options: Any) -> Iterator[None]:
    """Says how the files are read within a `with` block, as the flags of these names do.

    Args:
        **options: Any of these.
            `encoding`, such as "cp1252" or "a.csv:cp1252", is for text that is not UTF-8.
            `separator`, such as "::", is for one that is not a tab, semicolon, bar or comma.
            `header`, a list of names, is for a file that has none.
            `sheet` names the sheet of a workbook.
            `decimal`, "point" or "comma", says what the mark in 1.250 is.
            `date_order`, "day_first", "month_first" or "year_first", says what 01/02/16 is.
            `concealed`, "0" or "none", says whether city 0 of bookings marks a stay to predict.

    Returns:
        A context manager.

    Example:
        >>> with open("log.dat", "w") as file:
        ...     print("1::700::0", "1::701::1", sep="\\n", file=file)
        >>> with jaxtrip.reading(separator="::", header=["session_id", "item_id", "step"]):
        ...     jaxtrip.inspect("log.dat").items
        2
    """
    names = [field.name for field in dataclasses.fields(ReadOptions)]
    if unknown := options.keys() - set(names):
        raise JaxtripError(f"reading takes {', '.join(names)}, not {min(unknown)}")
    token = _options.set(dataclasses.replace(_options.get(), **options))
    try:
        yield
    finally:
        _options.reset(token)


def date_order(order: DateOrder | None) -> contextlib.AbstractContextManager[None]:
    """Short for `reading(date_order=order)`.

    Args:
        order: Whether 01/02/2016 is "day_first" or "month_first".

    Returns:
        A context manager.

    Example:
        >>> log = pd.DataFrame({"session_id": [1], "step": ["01/02/2016"], "item_id": [7]})
        >>> with jaxtrip.date_order("day_first"):
        ...     jaxtrip.inspect(log).first
        '2016-02-01T00:00:00Z'
    """
    return reading(date_order=order)
