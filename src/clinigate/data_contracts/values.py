"""Text cells as numbers, dates and categories. What is ambiguous is an error, never a guess."""

import re
import unicodedata
from collections.abc import Iterable

import pandas as pd

from clinigate.errors import InputError

_NO_VALUE = {"na", "n/a", "#n/a", "nan", "null", "-", "–", "—", "?", "."}
_UNLABELLED = _NO_VALUE | {"todo", "to do", "tbd", "unknown", "unlabelled", "unlabeled", "pending"}
_SEXES = dict.fromkeys(["m", "male", "man", "男", "男性"], "M") | dict.fromkeys(
    ["f", "female", "woman", "女", "女性"], "F"
)
_TYPOGRAPHY = str.maketrans(
    "‘’“”–—", "''\"\"--", "\u200b\ufeff"
)  # what autocorrect and pasting add
_NEGATIVE = re.compile(
    r"(0|n|no|not|non|none|neg|negative|false|absent|healthy|normal|control|benign|poor)(\b|_)"
)


def spelling_key(text: str) -> str:
    """What the spellings of one value share: `Tokyo ` and `tokyo`, or `1` and `1.0`."""
    key = " ".join(unicodedata.normalize("NFKC", text).casefold().translate(_TYPOGRAPHY).split())
    return re.sub(r"^(\d+)[.,]0+$", r"\1", key.removesuffix("."))


def one_spelling(column: pd.Series) -> pd.Series:
    """Give each value its commonest spelling. A column of sexes becomes `F` and `M`."""
    counts = column.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    keys = {text: spelling_key(text) for text in counts.index}
    chosen: dict[str, str] = {}
    if column.name in ("sex", "gender"):
        chosen |= _SEXES
    spellings = {
        t: chosen.setdefault(key, unicodedata.normalize("NFC", " ".join(t.split())))
        for t, key in keys.items()
    }
    return column.map(spellings).astype("str")


def labels(column: pd.Series, known: Iterable[str | None] = ()) -> pd.Series:
    """`one_spelling`, with null for `todo`, `NA` and the like, unless they are `known` classes."""
    classes = {name.lower() for name in known if name} | ({"-"} if (column == "+").any() else set())
    return one_spelling(column.mask(_among(column, _UNLABELLED - classes)))


def identifiers(column: pd.Series) -> pd.Series:
    """Ids as typed, with null for `unknown` and the like, which are not one person."""
    return column.mask(_among(column, _UNLABELLED))


def loose_id(text: str) -> str:
    """What ids that may be one share: `007` and `7`, or `P-01`, `p1` and `p1 (2)`."""
    key = re.sub(r"(?<=\d)( \(\d+\)| -? ?copy)$", "", spelling_key(text))  # a copied folder
    key = re.sub(r"(?<!\d)0+(?=\d)| ", "", key)
    return re.sub(r"[-_.'#]+(?!\d)|(?<!\d)[-_.'#]+", "", key) or key  # `1-12` is not `11-2`


def order_classes(classes: Iterable[str], positive: str | None = None) -> tuple[str, ...]:
    """Sorted, but with a class such as `healthy` first and `positive` last."""

    def rank(name: str) -> tuple[bool, bool, float, str]:
        key = spelling_key(name)
        named = positive is not None and key == spelling_key(positive)
        return named, not _NEGATIVE.match(key), int(key) if key.isdecimal() else float("inf"), key

    return tuple(sorted(set(classes), key=rank))


def numbers(column: pd.Series, *, source: object) -> pd.Series:
    """Floats, with a decimal point or comma. Blank and `NA` are NaN; other text is an error."""
    text = column.mask(_among(column, _NO_VALUE)).str.normalize("NFKC").str.replace("−", "-")
    commas = text[text.str.contains(",", regex=False)]
    if len(commas) and commas.str.fullmatch(r"-?[1-9]\d{0,2},\d{3}").all():
        raise _refusal(source, commas, "could have a decimal or a thousands comma. Write 1234.5")
    parsed = pd.to_numeric(text.str.replace(",", "."), errors="coerce").astype(float)
    faulty = text[parsed.isna() & text.notna()]
    if len(faulty):
        raise _refusal(source, faulty, "is not a number. Correct it, or leave the cell blank")
    return parsed


def dates(column: pd.Series, *, source: object, form: str | None = None) -> pd.Series:
    """Timestamps without a zone (those that have one become UTC). `form` is as in `strptime`."""
    text = column.mask(_among(column, _UNLABELLED))
    if not form:
        text = text.str.replace(r"^(\d{4})年(\d+)月(\d+)日", r"\1-\2-\3", regex=True)
        text = text.str.replace(r"^(\d{4}):(\d\d):(\d\d)", r"\1-\2-\3", regex=True)  # EXIF
        text = _year_first(text, source)
    parsed = pd.to_datetime(text, format=form or "mixed", errors="coerce", utc=True)
    faulty = text.notna() & (parsed.isna() | ~(bool(form) | text.str.contains(r"\d{4}")))
    if faulty.any():
        raise _refusal(source, column[faulty], "is not a date. Write it as 2021-04-03")
    return parsed.dt.tz_localize(None).astype("datetime64[us]")


def _year_first(text: pd.Series, source: object) -> pd.Series:
    """Rewrite dates such as 25/04/2021, when some day above 12 settles the order for all."""
    pattern = r"^(\d{1,2})[/.-](\d{1,2})[/.-](\d{4})"
    parts = text.str.extract(pattern).dropna().astype(int)
    day_first, month_first = (parts[0] > 12).any(), (parts[1] > 12).any()
    unsettled = text[parts.index[parts[0] != parts[1]]]
    if day_first == month_first and len(unsettled):
        advice = (
            "could be day/month or month/day. Write dates as 2021-04-03, or give this column "
            "a format in the contract, such as {format: '%d/%m/%Y'}"
        )
        raise _refusal(source, unsettled, advice)
    return text.str.replace(pattern, r"\3-\2-\1" if day_first else r"\3-\1-\2", regex=True)


def _among(column: pd.Series, words: set[str]) -> pd.Series:
    return column.str.strip().str.lower().isin(words)


def _refusal(source: object, cells: pd.Series, problem: str) -> InputError:
    more = f" The same goes for {len(cells) - 1} more." if len(cells) > 1 else ""
    return InputError(
        f"{source}, row {cells.index[0]}, column {cells.name}: {cells.iloc[0]!r} {problem}.{more}"
    )
