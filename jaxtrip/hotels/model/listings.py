"""The catalogue that a model keeps, for its rules and results, and the changes made to it since."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, diags_array

from jaxtrip.core.dtypes import TEXT
from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.progress import report_count
from jaxtrip.data.catalog import Catalog

_REPLACED = "replaced."


@dataclasses.dataclass(frozen=True, eq=False)
class Changes:
    """What `add` and `remove` have done."""

    added: Catalog = dataclasses.field(default_factory=Catalog.empty)
    replaced: Catalog = dataclasses.field(default_factory=Catalog.empty)
    """The rows that the fit's catalogue had of those hotels."""
    removed: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(len(self.added.frame) or self.removed)

    def with_added(self, given: Catalog, current: Catalog) -> "Changes":
        """A hotel that is added is no longer removed."""
        ids = given.frame.index
        as_fitted = ids.difference(self.added.frame.index).intersection(current.frame.index)
        removed = tuple(hotel for hotel in self.removed if hotel not in ids)
        return Changes(
            merged(self.added, given), merged(self.replaced, current.of(as_fitted)), removed
        )

    def after(self, catalog: Catalog) -> "Changes":
        """Without the cells that a newer catalogue has changed, or the hotels that have left it."""
        ids, listed = self.added.frame.index, catalog.frame.index
        ids = ids[ids.isin(listed) | ~ids.isin(self.replaced.frame.index)]
        added, old, now = (part.of(ids) for part in (self.added, self.replaced, catalog))
        frame = added.frame.mask(_is_new(old.frame, now.frame, added.frame))
        others = added.others.mask(_is_new(old.others, now.others, added.others))
        before, after = (entries(part.amenities, part.amenity_names) for part in (old, now))
        is_kept = np.array([not b or {*a} == {*b} for a, b in zip(before, after, strict=True)], "f")
        amenities = csr_array(added.amenities * is_kept[:, None])
        amenities.eliminate_zeros()
        dropped = sum(t.count().sum() for t in (added.frame, added.others))
        dropped -= sum(t.count().sum() for t in (frame, others))
        report_count(dropped, "%s corrected cells give way to the catalogue's newer ones")
        added = dataclasses.replace(added, frame=frame, others=others, amenities=amenities)
        return Changes(added, catalog.of(ids[ids.isin(listed)]), self.removed)

    def to_stored(self) -> dict[str, Any]:
        """Arrays and JSON values."""
        replaced = {_REPLACED + key: value for key, value in to_stored(self.replaced).items()}
        return to_stored(self.added) | replaced | {"removed": self.removed}

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Changes":
        """The inverse of `to_stored`."""
        replaced = {k.removeprefix(_REPLACED): v for k, v in stored.items() if _REPLACED in k}
        return cls(from_stored(stored), from_stored(replaced), tuple(stored["removed"]))


def merged(old: Catalog, new: Catalog) -> Catalog:
    """The hotels of both. A cell that is filled in the `new` one replaces the `old`."""
    ids = old.frame.index.union(new.frame.index)
    old, new = old.of(ids), new.of(ids)
    names = old.amenity_names.union(new.amenity_names, sort=False)
    is_kept = diags_array((new.amenities.sum(axis=1) == 0).astype(np.float32))
    amenities = csr_array(is_kept @ _amenities(old, names) + _amenities(new, names))
    frame, others = _overlaid(old.frame, new.frame), _overlaid(old.others, new.others)
    return Catalog(frame, amenities, names, others=others, headers={**new.headers, **old.headers})


def as_table(catalog: Catalog) -> pd.DataFrame:
    """A table that is read as this catalogue."""
    headers = {role: name for role, name in catalog.headers.items() if role in catalog.frame}
    others = catalog.others.drop(columns=list(catalog.headers.values()), errors="ignore")
    table = catalog.frame[list(headers)].rename(columns=headers).join(others)
    if "amenities" in catalog.headers:
        table[catalog.headers["amenities"]] = entries(catalog.amenities, catalog.amenity_names)
    return table.rename_axis(catalog.headers["item"]).reset_index()


def entries(matrix: csr_array, names: pd.Index | pd.Series) -> list[list[str]]:
    """The names of each row's cells."""
    parts = np.split(names.to_numpy(object)[matrix.sorted_indices().indices], matrix.indptr[1:])
    return [part.tolist() for part in parts[:-1]]


def to_stored(catalog: Catalog) -> dict[str, Any]:
    """Arrays and JSON values."""
    stored: dict[str, Any] = {
        "ids": catalog.frame.index.tolist(),
        "headers": catalog.headers,
        "amenity_names": catalog.amenity_names.tolist(),
        "amenity_ends": catalog.amenities.indptr,
        "amenities": catalog.amenities.indices,
        "others": list(catalog.others.columns),
    }
    for n, (_, column) in enumerate([*catalog.frame.items(), *catalog.others.items()]):
        if column.dtype.kind == "f":
            stored[f"column{n}"] = column.to_numpy()
        else:
            codes, texts = pd.factorize(column)
            stored[f"column{n}"], stored[f"texts{n}"] = codes.astype(np.int32), texts.tolist()
    return stored


def from_stored(stored: Mapping[str, Any]) -> Catalog:
    """The inverse of `to_stored`."""
    ids, names = (pd.Index(stored[key], dtype=TEXT) for key in ("ids", "amenity_names"))
    roles = Catalog.empty().frame.columns

    def table(headers: list[str], first: int) -> pd.DataFrame:
        columns = {}
        for n, header in enumerate(headers, first):
            columns[header] = values = stored[f"column{n}"]
            if (texts := stored.get(f"texts{n}")) is not None:
                columns[header] = pd.Index(texts, dtype=TEXT).array.take(values, allow_fill=True)
        return pd.DataFrame(columns, ids)

    cells = np.ones(len(stored["amenities"]), np.float32), stored["amenities"]
    amenities = csr_array((*cells, stored["amenity_ends"]), (len(ids), len(names)))
    frame, others = table(list(roles), 0), table(stored["others"], len(roles))
    return Catalog(frame, amenities, names, others=others, headers=stored["headers"])


def _amenities(catalog: Catalog, names: pd.Index) -> csr_array:
    matrix = csr_array(catalog.amenities)
    columns = names.get_indexer(catalog.amenity_names)[matrix.indices]
    return csr_array((matrix.data, columns, matrix.indptr), (matrix.shape[0], len(names)))


def _overlaid(old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """A few rows cannot show whether a column is of numbers, so the `old` one says."""
    columns = {}
    for name in old.columns.union(new.columns, sort=False):
        if name not in old or name not in new or old[name].isna().all():
            columns[name] = (new if name in new else old)[name]
            continue
        given = new[name].dropna()
        if old[name].dtype.kind != "f":
            given = given.map("{:.15g}".format) if given.dtype.kind == "f" else given
        elif given.dtype.kind != "f":
            numbers = pd.to_numeric(given.astype(object), errors="coerce")
            if len(wrong := given[numbers.isna()]):
                raise JaxtripError(f"{name} holds numbers, and cannot take {wrong.iloc[0]!r:.60}")
            given = numbers
        columns[name] = given.astype(old[name].dtype).reindex(old.index).fillna(old[name])
    return pd.DataFrame(columns, old.index)


def _is_new(old: pd.DataFrame, now: pd.DataFrame, like: pd.DataFrame) -> pd.DataFrame:
    old, now = (table.reindex(columns=like.columns).astype(object) for table in (old, now))
    return now.notna() & (old.where(old.notna(), None) != now.where(now.notna(), None))
