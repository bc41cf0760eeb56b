"""Which items each list may hold."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from jaxtrip.core.errors import FieldError
from jaxtrip.core.numerics.sparse import Runs
from jaxtrip.core.numerics.topk import GROUP, as_bits
from jaxtrip.data.rules.candidates import Candidates
from jaxtrip.data.rules.where import MAX_CHARACTERS, MAX_CONDITIONS, Facts


@dataclasses.dataclass(frozen=True, eq=False)
class Allowed:
    """For some lists: a mask over the items, narrowed by what is particular to each list."""

    masks: np.ndarray
    """[mask, word], `as_bits`."""
    mask_of_list: np.ndarray
    only: Runs | None = None
    struck: tuple[Runs, ...] = ()

    @classmethod
    def of(cls, masks: np.ndarray) -> "Allowed":
        """With a row of bits for each list."""
        return cls(masks, np.arange(len(masks)))

    @classmethod
    def of_all(cls, mask: np.ndarray, lists: int, only: Runs | None = None) -> "Allowed":
        """With one mask of booleans for so many lists."""
        return cls(as_bits(mask)[None], np.zeros(lists, int), only)

    def __getitem__(self, lists: np.ndarray | slice) -> "Allowed":
        only = None if self.only is None else self.only[lists]
        struck = tuple(runs[lists] for runs in self.struck)
        return Allowed(self.masks, self.mask_of_list[lists], only, struck)

    def without(self, struck: Runs) -> "Allowed":
        """With some more items struck out of each list."""
        return dataclasses.replace(self, struck=(*self.struck, struck))

    def bits(self) -> np.ndarray:
        """[list, word], `as_bits`. It is meant for a chunk of lists at a time."""
        bits = self.masks[self.mask_of_list]
        if self.only is not None:
            listed = np.zeros_like(bits)
            np.bitwise_or.at(listed, *_words_and_bits(self.only))
            bits &= listed
        for words, of_items in map(_words_and_bits, self.struck):
            np.bitwise_and.at(bits, words, ~of_items)
        return bits

    def bits_of(self, lists: slice) -> np.ndarray:
        """The `bits` of some."""
        return self[lists].bits()

    def dense(self, items: int) -> np.ndarray:
        """[list, item], as booleans."""
        return np.unpackbits(self.bits().view(np.uint8), 1, items, "little").view(bool)


@dataclasses.dataclass(frozen=True, eq=False)
class Rules:
    """The keywords of the same names, checked."""

    exclude_visited: bool = False
    exclude_current: bool = False
    candidates: Candidates | None = None
    where: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in ("exclude_visited", "exclude_current"):
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise FieldError(name, "must be true or false")
        where = [self.where] if isinstance(self.where, str) else self.where or ()
        if not isinstance(where, Sequence) or not all(isinstance(text, str) for text in where):
            raise FieldError("where", 'must be a text such as "price<200", or a list of them')
        if len(where) > MAX_CONDITIONS or any(len(text) > MAX_CHARACTERS for text in where):
            limit = f"{MAX_CONDITIONS} conditions of {MAX_CHARACTERS:,} characters"
            raise FieldError("where", f"may have at most {limit}")
        object.__setattr__(self, "where", tuple(where))

    def __bool__(self) -> bool:
        excludes = self.exclude_visited or self.exclude_current
        return bool(excludes or self.where or self.candidates is not None)

    def mask(
        self, facts: Facts, is_offered: np.ndarray, listed: np.ndarray | Runs | None
    ) -> np.ndarray:
        """The items that are left by the rules that all lists share. See `allowed`."""
        mask = is_offered.copy()
        for condition in self.where:
            mask &= facts.passing(condition)
        if isinstance(listed, np.ndarray):
            mask &= np.bincount(listed, minlength=len(mask)) > 0
        return mask

    def allowed(
        self, facts: Facts, is_offered: np.ndarray, visited: Runs, listed: np.ndarray | Runs | None
    ) -> Allowed:
        """Applies them.

        Args:
            facts: What `where` may name.
            is_offered: Whether the model can give each item at all.
            visited: For each list, the items of its session so far.
            listed: The codes of the `candidates`: of all lists, or of each.
        """
        mask = self.mask(facts, is_offered, listed)
        only = listed if isinstance(listed, Runs) else None
        allowed = Allowed.of_all(mask, len(visited), only)
        if self.exclude_visited or self.exclude_current:
            return allowed.without(visited if self.exclude_visited else visited.last_ones())
        return allowed


NO_RULES = Rules()


def _words_and_bits(runs: Runs) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
    lists, items = runs.cells()
    return (lists, items // GROUP), np.uint32(1) << (items % GROUP).astype(np.uint32)
