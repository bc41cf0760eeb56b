"""An account of how a table was read: what took which role, and what was left out."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence

from jaxtrip.data.io.options import ColumnFormats
from jaxtrip.data.io.tables import Table

_SHOWN_UNUSED = 20
_IN_WORDS = {".": "with a decimal point", ",": "with a decimal comma"}

Roles = Mapping[str, str | list[str]]
"""The column of each role, or the columns of one that several can have."""


@dataclasses.dataclass(frozen=True)
class ReadReport:
    """Every guess and decision that went into reading one table."""

    name: str
    roles: Roles
    unused: list[str]
    formats: ColumnFormats
    set_aside: Mapping[str, int]
    """The number of rows that were not kept, by reason."""
    ties: int
    ignored: tuple[str, ...]
    """Columns of a usual name that were found not to have that role."""
    as_format_1: bool

    @classmethod
    def of(
        cls, table: Table, roles: Roles, ties: int = 0, ignored: Sequence[str] = ()
    ) -> "ReadReport":
        """The report of a table whose columns have all been read."""
        used = {name for columns in roles.values() for name in _listed(columns)}
        used |= {part for name in used for part in name.split(",")}
        return cls(
            name=table.name,
            roles=roles,
            unused=[name for name in table.headers if name not in used],
            formats=table.formats,
            set_aside=table.set_aside,
            ties=ties,
            ignored=tuple(ignored),
            as_format_1=table.conventions.as_format_1,
        )

    def __str__(self) -> str:
        roles = [f"{role}: {', '.join(_listed(columns))}" for role, columns in self.roles.items()]
        lines = [f"columns of {self.name}: {'; '.join(roles)}"]
        if self.unused:
            more = len(self.unused) - _SHOWN_UNUSED
            names = ", ".join(name[:40] for name in self.unused[:_SHOWN_UNUSED])
            lines.append(f"not used: {names}" + (f" and {more:,} more" if more > 0 else ""))
        by_decision = collections.defaultdict(list)
        for column, decisions in self.formats.items():
            for decision in decisions.items():
                by_decision[_in_words(*decision)].append(column)
        lines += [f"read {how}: {', '.join(columns)}" for how, columns in by_decision.items()]
        return "\n".join(lines)


def _listed(columns: str | list[str]) -> list[str]:
    return [columns] if isinstance(columns, str) else columns


def _in_words(matter: str, choice: str) -> str:
    if matter == "epoch_unit":
        return f"as {choice} since 1970"
    return _IN_WORDS.get(choice, choice.replace("_", " "))
