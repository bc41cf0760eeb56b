"""Raw cells to ids, categories and numbers, so that a value means the same from any source.

Each distinct value is parsed once, which is what keeps reading fast.
"""

import collections
import os
import re
import unicodedata
from collections.abc import Container

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute

from jaxtrip.core.dtypes import TEXT, text_series
from jaxtrip.core.progress import log
from jaxtrip.core.text import category_key
from jaxtrip.core.vocabulary import Vocabulary
from jaxtrip.data.io import limits
from jaxtrip.data.io.headers import Wanted
from jaxtrip.data.io.options import current_options
from jaxtrip.data.io.tables import Source, Table, read_raw

# Alternatives are in a group, since pandas 2.2 would anchor only the first and the last.
MISSING = r"(?:|(?i:null|\(null\)|\(not set\)|none|undefined|n/?a|#n/a|<na>|\\n)|nan|NaN|NaT)"
"""How exports spell an empty cell. NAN and NAT are airports, and as a category NA is Namibia."""
FORMULA = r"(?:[=@]|[+-].*[^\w.-])"
"""How text begins that a spreadsheet would run. The writer puts an apostrophe before it."""
ROUNDED_ID = r"-?\d([.,]\d+)?[eE]\+\d\d"
"""What a float or a spreadsheet leaves of a long id, and `read_id` cannot restore."""
_EXACT_POWER = r"\d(\.\d)?e\+0[5-9]"
"""R writes 100000 as 1e+05."""
_WITH_THOUSANDS = r"[1-9]\d?\d?(,\d\d\d)+"
_WHOLE_NUMBER = r"^(-?\d+)([.,]0+|(?<=^0)E-\d+)$"
_ODD_ID = rf"[^\w-]|^0E-|^{MISSING}$"
"""Any other id is as `read_id` would give it."""
_UNIT = (
    r"^[A-Z]{0,3}\s*\p{Sc}\s*|^[A-Z]{3}\s+|([.,]-)?\s*(\p{Sc}|[%*★]|[A-Z]{3}|zł|kr\.?|Kč)$|[.,]-$"
)
_NUMBER = r"[-+]?(\d*|[1-9]\d?\d?(([{0}]\d\d)?[{0} '\x{{2019}}]\d\d\d)+)([{1}]\d*)?([eE][-+]?\d+)?"


def read_id(cell: str, known: Container[str] = ()) -> str | None:
    """48, 48.00 and ' 48' are all '48'. A spelling that a run already knows stays as it is."""
    text = re.sub(f"^'({FORMULA})", r"\1", unicodedata.normalize("NFC", cell.strip("\0").strip()))
    if text in known:
        return text
    if re.fullmatch(f"{_EXACT_POWER}|{_WITH_THOUSANDS}", text):
        return text.replace(",", "") if "," in text else f"{float(text):.0f}"
    return None if re.fullmatch(MISSING, text) else re.sub(_WHOLE_NUMBER, r"\1", text)


def read_category(cell: str, known: Vocabulary | None = None) -> str | None:
    """Like `read_id`, but spelled as the run spells it, whatever its letter case and spaces."""
    text = "NA" if cell.strip().upper() == "NA" else read_id(cell, known or ())
    if text is None or (known and text in known):
        return text
    return (known.by_category_key if known else {}).get(category_key(text), " ".join(text.split()))


def id_column(
    table: Table, column: str, known: Vocabulary | None = None, *, required: bool = False
) -> pd.Series:
    """A categorical of `read_id`s, in sorted order."""
    codes, text = distinct_text(table, column, exact=True)
    if (is_odd := text.str.contains(_ODD_ID).to_numpy()).any():
        odd = text[is_odd]
        if text.str.fullmatch(r"\d+,000").all():  # Every id has three decimals.
            odd = odd.str.replace(",", ".")
        elif odd.str.fullmatch(r"\d+\.([1-9]\d\d|\d[1-9]\d|\d\d[1-9])").any():
            odd = odd[~odd.str.fullmatch(r"\d+\.000")]  # Beside 8.183, 1.000 is not 1.
        text[odd.index] = [read_id(cell, known or ()) for cell in odd.tolist()]
        is_rounded = text.str.fullmatch(ROUNDED_ID, na=False)
        refuse_values(table, column, codes, is_rounded, "lost digits as a float: save it as text")
    return _categorical(table, column, codes, text, required)


def category_column(
    table: Table, column: str, known: Vocabulary | None = None, *, required: bool = False
) -> pd.Series:
    """A categorical of `read_category`s. Of a new one's spellings, the commonest stands for all."""
    codes, text = distinct_text(table, column, exact=True)
    names = [read_category(cell, known) for cell in text.tolist()]
    is_rounded = np.array([bool(re.fullmatch(ROUNDED_ID, name or "")) for name in names])
    refuse_values(table, column, codes, is_rounded, "lost digits as a float: save it as text")
    rows = np.bincount(codes + 1, minlength=len(names) + 1)[1:]
    counts: collections.Counter[str] = collections.Counter()
    for name, count in zip(names, rows, strict=True):
        counts.update({name: count} if name else {})
    commonest: dict[str, str] = {}
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        commonest.setdefault(category_key(name), name)
    usual = [n if not n or (known and n in known) else commonest[category_key(n)] for n in names]
    return _categorical(table, column, codes, pd.Series(usual, dtype=TEXT), required)


def number_column(table: Table, column: str, *, small: bool = False) -> pd.Series:
    """Floats, or NaN if missing. $1,250.00 and 1 250,5 are numbers; `small` ones are under 1000."""
    cells = table.frame[column].infer_objects()
    if cells.dtype.kind in "iuf":
        table.refuse(np.isinf(cells.to_numpy(float, na_value=np.nan)), column, "is not a number")
        return pd.Series(cells.to_numpy(float, na_value=np.nan))
    if cells.dtype == object:  # A float is no spelling, and its exponent keeps it from being one.
        cells = cells.map(lambda cell: f"{cell:.17e}" if isinstance(cell, float) else cell)
    codes, text = distinct_values(Table(table.name, cells.to_frame()), column)
    bare = text.str.replace(_UNIT, "", regex=True).str.replace("\N{MINUS SIGN}", "-")
    text = text.mask(bare.str.fullmatch(r"\p{Pd}"), "")  # A dash stands for no value.
    currencies = sorted(set(text.str.replace(r"\P{Sc}", "", regex=True).unique()) - {""})
    if len(currencies) > 1:
        log.warning("%s mixes %s, which are not converted", column, " and ".join(currencies))
    readings = {}
    for mark, thousands in (".,", ",."):
        fits = bare.str.fullmatch(_NUMBER.format(thousands, mark))
        plain = bare.str.replace(rf"[{thousands} '\x{{2019}}]", "", regex=True)
        plain = plain.str.replace(mark, ".").where(fits, bare.where(bare.str.contains("e[-+]")))
        readings[mark] = pd.to_numeric(plain, errors="coerce").astype(float)
    read = {mark: np.isfinite(readings[mark]).sum() for mark in readings}
    mark, *others = (mark for mark in readings if read[mark] == max(read.values()))
    is_bad = ~np.isfinite(readings[mark]) & (text != "")
    refuse_values(table, column, codes, is_bad, f"is not a number such as 1234{mark}5")
    differs = (readings["."] != readings[","]) & (text != "")
    if others and differs.any():
        told = "" if small else current_options().decimal or table.remembered(column, "decimal")
        mark = told or _usual_mark(text, table.separator, small)
        problem = "could be thousands or a decimal: say which with --decimal=point or comma"
        refuse_values(table, column, codes, differs & (not mark), problem)
    if differs.any():
        table.decide(column, "decimal", mark)
    return pd.Series(np.append(readings[mark], np.nan)[codes])


def _usual_mark(text: pd.Series, separator: str, small: bool) -> str:
    """The decimal mark of a column such as 1.250 by convention, or "" if none settles it."""
    has_commas = text.str.contains(",").any()
    if small:
        return "," if has_commas else "."
    if has_commas:
        return "." if text.str.contains("[$£¥]").any() else ""
    # Money seldom has three decimals, and no program writes 1.250 beside 95, or only beside 2.400.
    has_unit = text.str.contains(r"[^-+.\d]").any()
    ends_in_zero = text[text.str.contains(".", regex=False)].str.endswith("0")
    is_grouped = ends_in_zero.any() and (ends_in_zero.all() or text.str.fullmatch(r"\d+").any())
    return "" if has_unit or is_grouped or separator == ";" else "."


def as_in_frame(ids: pd.Index, source: Source, column: str) -> pd.Index:
    """Text ids as integers, if `source` is a frame with numbers there and nothing is lost."""
    if isinstance(source, str | os.PathLike):
        return ids
    given = read_raw(source, Wanted([column])).frame.iloc[:, 0]
    kind = pd.api.types.infer_dtype(np.asarray(given.dropna().unique()))
    if kind in ("integer", "floating") and ids.str.fullmatch(r"(0|-?[1-9]\d*)").all():
        return pd.Index(pd.to_numeric(ids.to_series()))
    return ids


def distinct_text(table: Table, column: str, exact: bool = False) -> tuple[np.ndarray, pd.Series]:
    """Each row's index among the column's distinct values (-1 if missing), and those as text."""
    cells = table.frame[column]
    try:
        codes, distinct = pd.factorize(cells)
        if cells.dtype.kind in "iuU" or isinstance(cells.dtype, pd.StringDtype | pd.ArrowDtype):
            text = text_series(pa.array(distinct))
        else:
            text = pd.Series(distinct.to_numpy(object)).astype(TEXT)
    except (TypeError, UnicodeError, pa.ArrowException):
        table.fail(int(cells.notna().argmax()), column, "is not text or a number")
    if exact and distinct.dtype.kind == "f":
        is_inexact = np.spacing(np.abs(np.asarray(distinct))) > 1
        refuse_values(table, column, codes, is_inexact, "lost digits as a float: read it as text")
    limit = f"is past the limit of {limits.CELL_CHARACTERS:,} characters"
    refuse_values(table, column, codes, text.str.len() > limits.CELL_CHARACTERS, limit)
    return codes, text


def distinct_values(table: Table, column: str) -> tuple[np.ndarray, pd.Series]:
    """`distinct_text` of numbers or times: with plain digits and spaces, and "" if missing."""
    codes, text = distinct_text(table, column)
    text = text.str.normalize("NFKC").str.strip()
    return codes, text.mask(text.str.fullmatch(MISSING), "")


def refuse_values(
    table: Table, column: str, codes: np.ndarray, bad: pd.Series | np.ndarray, problem: str
) -> None:
    """`Table.refuse`, given which of the distinct values are `bad`."""
    if bad.any():
        table.refuse(np.append(bad, False)[codes], column, problem)


def _categorical(
    table: Table, column: str, codes: np.ndarray, values: pd.Series, required: bool
) -> pd.Series:
    ranks = np.asarray(pyarrow.compute.rank(pa.array(values), tiebreaker="dense"), np.int32)
    ranks[pd.isna(values.array)] = 0
    examples = np.zeros(ranks.max(initial=0) + 1, int)
    examples[ranks] = np.arange(len(ranks))
    codes, categories = np.append(ranks - 1, np.int32(-1))[codes], values.array[examples[1:]]
    table.refuse((codes < 0) & required, column, "is empty")
    ids = pd.Categorical.from_codes(codes, pd.Index(categories, dtype=TEXT), validate=False)
    return pd.Series(ids, copy=False)
