"""Tables as people save them: any of the usual separators and encodings, any letter case, a title above the header."""

import csv
import gzip
import io
import re
from collections.abc import Collection, Sequence
from datetime import tzinfo
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import charset_normalizer
import numpy as np
import pandas as pd

from models.errors import InputError

_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 30
_BLANKS = ("", "na", "nan", "n/a", "#n/a", "null", "none", "-", ".")


def text_of(path: Path) -> str:
    data = path.read_bytes()
    try:
        data = gzip.decompress(data) if path.suffix.lower() == ".gz" else data
    except (gzip.BadGzipFile, EOFError) as error:
        raise InputError(f"{path}: {error}") from None
    decoded = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if decoded is None or data.startswith(b"PK\x03\x04"):
        raise InputError(f"{path}: not a text table; save it as CSV")
    return str(decoded)


def plain(name: object) -> str:
    return re.sub(r"[\s_-]+", "_", str(name).strip().lower())


class Header(NamedTuple):
    names: list[str]
    separator: str
    rows_from: int
    """The offset in the text at which the rows begin."""


def find_header(text: str, required: Collection[str]) -> Header | None:
    for line in islice(re.finditer(r"[^\r\n]*(\r\n?|\n|$)", text[: 2**16]), _MOST_TITLE_LINES):
        for separator in _SEPARATORS:
            names = [
                plain(name) for name in next(csv.reader([line[0]], delimiter=separator, skipinitialspace=True), [])
            ]
            if set(required) <= set(names):
                return Header(names, separator, line.end())
    return None


def read_table(path: Path, required: Collection[str]) -> pd.DataFrame:
    """With `plain` column names and every cell as text."""
    text = text_of(path)
    if not (header := find_header(text, required)):
        raise InputError(f"{path}: no header row with the columns {', '.join(required)}")
    return parse_rows(text[header.rows_from :], header.names, header.separator, path)


def parse_rows(rows: str, names: Sequence[str], separator: str, where: object) -> pd.DataFrame:
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"{where}: the column {twice[0]} is there twice")
    try:
        table = pd.read_csv(
            io.BytesIO(f"{separator.join(names)}\n{rows}".encode()),
            sep=separator, header=None, dtype=str, keep_default_na=False, skipinitialspace=True,
        )  # fmt: skip
    except pd.errors.ParserError as error:
        raise InputError(f"{where}: {str(error).strip().rpartition('error: ')[2]}") from None
    table = table.iloc[1:].set_axis(list(names), axis=1).loc[:, [bool(name) for name in names]].fillna("")
    table = table.apply(lambda column: column.str.strip())
    return pd.DataFrame(table[(table != "").any(axis=1)].reset_index(drop=True))


def numbers(table: pd.DataFrame, column: str, where: object) -> "pd.Series[float]":
    """A blank is NaN. A decimal comma is read as one unless it could as well separate thousands."""
    cells = table[column]
    if pd.api.types.is_numeric_dtype(cells):
        return cells.astype(float)
    codes, distinct = cells.fillna("").astype(str).factorize()
    texts = pd.Series(distinct).str.replace("−", "-")
    commas = texts[texts.str.contains(",")]
    if len(commas) and commas.str.fullmatch(r"-?[1-9]\d{0,2},\d{3}").all():
        raise InputError(f"{where}: {commas.iloc[0]!r} in the column {column} is ambiguous; write it without a comma")
    if len(commas) and (points := texts[texts.str.contains(".", regex=False) & (texts != ".")]).size:
        raise InputError(f"{where}: the column {column} mixes {commas.iloc[0]!r} with {points.iloc[0]!r}")
    values = pd.to_numeric(texts.str.replace(",", "."), errors="coerce").astype(float)
    if (wrong := texts[~np.isfinite(values) & ~texts.str.lower().isin(_BLANKS)]).size:
        raise InputError(f"{where}: {wrong.iloc[0]!r} in the column {column} is not a number")
    return pd.Series(values.to_numpy()[codes], table.index)


def times(table: pd.DataFrame, column: str, where: object, zone: tzinfo | None) -> "pd.Series[float]":
    """Seconds since 1970, NaN for a blank. A column that reads both day first and month first is refused."""
    codes, distinct = table[column].factorize()
    texts = pd.Series(distinct, dtype=str)
    given = texts[~texts.str.lower().isin(_BLANKS)]
    zoned = given.str.contains(r":\d\d(?:\.\d+)? ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?)$")
    parsed = pd.concat([_moments(given[zoned], column, where), _moments(given[~zoned], column, where)])
    if not zoned.all():
        if zone is None:
            raise InputError(
                f"{where}: {given[~zoned].iloc[0]!r} has no time zone; add one, or set timezone in the site file"
            )
        local = parsed[~zoned].dt.tz_localize(None)
        # In the hour that a clock change repeats, either reading is within an hour of the truth.
        parsed[~zoned] = local.dt.tz_localize(zone, np.ones(len(local), bool), "shift_forward").dt.tz_convert("UTC")
    seconds = (parsed - pd.Timestamp(0, tz="UTC")).dt.total_seconds().reindex(texts.index)
    return pd.Series(seconds.to_numpy()[codes], table.index)


def _moments(texts: "pd.Series[str]", column: str, where: object) -> "pd.Series[pd.Timestamp]":
    if (vague := texts[~texts.str.contains(r"(?:^|\D)\d{4}(?:\D|$)") | texts.str.fullmatch(r"[\d.,]{1,7}")]).size:
        raise InputError(f"{where}: {vague.iloc[0]!r} in the column {column} is not a date with a four-digit year")
    leading = texts.str.extract(r"^(\d\d?)[./-](\d\d?)[./-]\d{4}").astype(float)
    with_dots = texts.str.match(r"\d\d?\.\d\d?\.")  # 31.01.2027: nobody writes the month first that way
    day_first = bool((leading[0] > 12).any() or with_dots.any())
    month_first = bool((leading[1] > 12).any())
    if day_first == month_first and (unclear := texts[leading[0].notna() & (leading[0] != leading[1])]).size:
        raise InputError(
            f"{where}: {unclear.iloc[0]!r} in the column {column} may be day or month first; write it as 2027-01-31"
        )
    moments = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
    other = moments.isna()
    moments = moments.astype("datetime64[us, UTC]")
    moments[other] = pd.to_datetime(texts[other], format="mixed", dayfirst=day_first, utc=True, errors="coerce")
    if moments.isna().any():
        raise InputError(f"{where}: {texts[moments.isna()].iloc[0]!r} in the column {column} is not a time")
    return moments
