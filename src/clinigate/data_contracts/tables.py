"""The one reader of users' tables: CSV, TSV and xlsx, as spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections import Counter
from itertools import islice, zip_longest
from pathlib import Path
from zipfile import BadZipFile

import pandas as pd

from clinigate.errors import InputError
from clinigate.storage import write_text

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
MAX_BYTES = 500_000_000

_ALIASES = {
    "patientid": "patient_id",
    "imageid": "image_id",
    "filename": "file_name",
    "takenat": "taken_at",
    "mmperpixel": "mm_per_pixel",
}
_USUAL_HEADERS = {"id", "image", "image_id", "file_name", "patient_id", "label", "score", "clinic"}
_FORMULA = r"'*[=+\-@\t\r]"


def read_table(path: Path, *, trim: bool = True) -> pd.DataFrame:
    """Every cell as trimmed text, or null if blank, indexed by its row number in the file.

    Headers are in the form that `header` gives. Title rows and blank rows are left out.
    Without `trim`, cells keep their trailing spaces, so that these can be reported.
    """
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is past the limit of {MAX_BYTES // 10**6} MB for a table.")
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: this format is not read. Save it as .xlsx or CSV UTF-8.")
    rows = _sheet_rows(path) if path.suffix.lower() in (".xlsx", ".xlsm") else _text_rows(path)
    columns = dict(enumerate(zip_longest(*rows, fillvalue="")))
    cells = pd.DataFrame(columns, index=range(1, len(rows) + 1), dtype="str")
    cells = cells.apply(_cleaned, trim=trim).dropna(how="all")
    if cells.empty:
        raise InputError(f"{path} is empty.")
    top = _header_row(cells.head(50))
    table = cells.loc[top + 1 :]
    names = cells.loc[top].dropna().map(header)
    beyond = table.loc[:, len(rows[top - 1]) :].dropna(how="all")
    if len(beyond):
        raise InputError(
            f"{path}, row {beyond.index[0]}: there are more cells than headers. Name every column, "
            "and put quotes around values that hold the separator."
        )
    if names.duplicated().any():
        raise InputError(f"{path} has two columns called {names[names.duplicated()].iloc[0]!r}.")
    table = table[names.index].set_axis(list(names), axis=1).rename_axis("row")
    repeated_header = (table == cells.loc[top].dropna().to_numpy()).all(axis=1)
    return table[~repeated_header]


def header(text: str) -> str:
    """`Patient ID`, `PatientID` and `patient-id` are all `patient_id`."""
    name = re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", text).casefold()).strip("_")
    return _ALIASES.get(name.replace("_", ""), name or text)


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write a CSV, without the index, in which no text is a formula to a spreadsheet."""
    write_text(path, spreadsheet_safe(table).to_csv(index=False, lineterminator="\n"))


def spreadsheet_safe(table: pd.DataFrame) -> pd.DataFrame:
    """Put `'` before text that starts as a formula does. `read_table` takes it off again."""
    safe = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool", "datetime"]):
        safe[name] = table[name].astype("str").str.replace(f"^({_FORMULA})", r"'\1", regex=True)
    return safe


def _cleaned(column: pd.Series, trim: bool) -> pd.Series:
    text = column.str.strip() if trim else column.str.lstrip()
    return text.str.replace(f"^'({_FORMULA})", r"\1", regex=True).mask(text == "")


def _header_row(cells: pd.DataFrame) -> int:
    """Titles and notes above the header fill fewer cells than it does."""
    filled = cells.notna().sum(axis=1)
    rising = filled[
        (filled > filled.cummax().shift(fill_value=0)) & (filled >= min(2, filled.max()))
    ]
    for number in rising.index:
        if _USUAL_HEADERS & set(cells.loc[number].dropna().map(header)):
            return int(number)
    return int((rising > 0.7 * filled.median()).idxmax())


def _text_rows(path: Path) -> list[list[str]]:
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: the file's encoding is not UTF-8 (it may be UTF-16 or a Windows "
            "code page). Save it as 'CSV UTF-8' or as .xlsx."
        ) from error
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8' or as .xlsx.")

    def agreement(separator: str) -> tuple[int, int]:
        lines = csv.reader(io.StringIO(text[:100_000], newline=""), delimiter=separator)
        widths = Counter(len(row) for row in islice(lines, 200) if len(row) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    separator = max("\t;,|", key=agreement) if any(agreement(s)[0] for s in "\t;,|") else ","
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        rows = list(reader)
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Is a quote open?") from error
    if rows and rows[-1] and rows[-1][-1].count("\n") > 1 and text.count('"') % 2:
        raise InputError(f"{path}, row {len(rows)}: a quote is opened and never closed.")
    return rows


def _sheet_rows(path: Path) -> list[list[str]]:
    """The sheet with most rows: workbooks often open with a sheet of notes."""
    from openpyxl import load_workbook

    try:
        book = load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    except (BadZipFile, KeyError) as error:
        raise InputError(f"{path} is not an xlsx workbook. Save it again as .xlsx.") from error
    sheets = {
        sheet.title: [[_cell_text(c.value, c.number_format) for c in row] for row in sheet.rows]
        for sheet in book.worksheets
        if sheet.sheet_state == "visible"
    }
    longest = max(sheets, key=lambda title: sum(map(any, sheets[title])))
    tops = {
        title: [set(map(header, filter(None, row))) for row in rows[:10]]
        for title, rows in sheets.items()
    }
    headers = max(tops.pop(longest), key=len, default=set())
    for title, rows in tops.items():
        if len(headers) > 1 and any(row >= headers for row in rows):
            raise InputError(
                f"{path} has the same table in the sheets {longest!r} and {title!r}. Join them in "
                "one, or hide the one that is not to be read."
            )
    return sheets[longest]


def _cell_text(value: object, number_format: str | None) -> str:
    if isinstance(value, int) and re.fullmatch("0+", number_format or ""):
        return str(value).zfill(len(number_format or ""))  # an id shown as 007
    return "" if value is None else str(value)
