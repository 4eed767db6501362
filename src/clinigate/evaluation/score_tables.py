"""Tables of anyone's scores: `id`, and `score` or a `score_<class>` for each class."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from clinigate.data_contracts.findings import some
from clinigate.data_contracts.tables import header, read_table
from clinigate.data_contracts.values import numbers, order_classes, spelling_key
from clinigate.errors import InputError
from clinigate.evaluation.answers import Answers

ID_COLUMNS = ("id", "image", "image_id", "file_name")
_YES = {"1", "true", "yes", "y", "positive", "pos", "present", "abnormal", "malignant"}
_NO = {"0", "-1", "false", "no", "n", "negative", "neg", "absent", "normal", "benign"}
_NO |= {"healthy", "control"}


def table_of(source: Path | pd.DataFrame) -> pd.DataFrame:
    """A file's or a DataFrame's cells as text, except that a DataFrame's fractions stay numbers."""
    if isinstance(source, Path):
        return read_table(source)
    table = source.reset_index() if source.index.name not in (None, *source.columns) else source
    table = table.rename(columns=lambda name: header(str(name))).reset_index(drop=True)
    if table.columns.has_duplicates:
        raise InputError(
            f"The table has two columns called {table.columns[table.columns.duplicated()][0]!r}."
        )
    return pd.DataFrame({name: _cells(column) for name, column in table.items()})


def ids_of(table: pd.DataFrame, source: object) -> pd.Index:
    name = next((name for name in ID_COLUMNS if name in table), None)
    if name is None:
        raise InputError(f"{source} has no column `id`, only: {', '.join(table.columns)}.")
    if table.empty:
        raise InputError(f"{source} has no rows.")
    ids = table[name].astype("str")
    refuse_rows(ids.isna(), ids, source, "the id is blank")
    refuse_rows(ids.duplicated(keep=False), ids, source, "an id is repeated")
    return pd.Index(ids, dtype=object)  # pandas looks these up far faster than Arrow text


def refuse_rows(faulty: pd.Series, ids: pd.Series, source: object, problem: str) -> None:
    if faulty.any():
        rows = [f"row {row} (id {name})" for row, name in ids[faulty].fillna("blank").items()]
        raise InputError(f"{source}: {problem} in {some(rows)}.")


def scores_of(table: pd.DataFrame, columns: Sequence[str], source: object) -> np.ndarray:
    """(rows, classes). A row lacks scores only if its `no_answer` cell says why."""
    scores = np.column_stack([as_numbers(table[name], source) for name in columns])
    excused = table["no_answer"].notna().to_numpy() if "no_answer" in table else False
    refuse_rows(
        pd.Series(~np.isfinite(scores).all(axis=1) & ~np.asarray(excused), table.index),
        pd.Series(ids_of(table, source), table.index),
        source,
        "leaving out hard cases would raise the result, and a score is missing, NaN or infinite",
    )
    scores[excused] = np.nan
    return np.hstack([1 - scores, scores]) if len(columns) == 1 else scores


def as_numbers(column: pd.Series, source: object) -> pd.Series:
    if pd.api.types.is_numeric_dtype(column):
        return column.astype(float)
    return numbers(column.astype("str"), source=source)


def table_answers(
    table: pd.DataFrame, source: str, labels: Iterable[str], positive: str | None
) -> Answers:
    """`labels` are the truth's, which say what a lone `score` column is the score of."""
    labels = sorted(labels)
    named = [name for name in table if name.startswith("score_")]
    if "score" in table:
        columns, classes = ["score"], _two_classes(labels, positive)
    elif len(named) > 1:
        spelt = {header(f"score_{label}"): label for label in labels}
        column_of = {spelt.get(name, name.removeprefix("score_")): name for name in named}
        classes = order_classes(column_of)
        columns = [column_of[name] for name in classes]
    else:
        raise InputError(
            f"{source} has no column `score`, nor a `score_<class>` for each class, "
            f"only: {', '.join(table.columns)}."
        )
    ids = ids_of(table, source)
    if "no_answer" in table:  # a column of 0 and 1 must not excuse every row
        given = table["no_answer"].astype("str")
        table = table.assign(no_answer=given.mask(given.str.lower().isin(_NO)))
    reasons = dict(table["no_answer"].set_axis(ids).dropna()) if "no_answer" in table else {}
    scores = scores_of(table, columns, source)
    return Answers(source, "classification", classes, ids, no_answers=reasons, scores=scores)


def with_positive(answers: Answers, positive: str | None) -> Answers:
    """Make `positive` the second of two classes."""
    keys = [spelling_key(name) for name in answers.classes]
    if positive is None or keys[1:] == [spelling_key(positive)]:
        return answers
    if answers.scores is None or len(keys) != 2 or keys[0] != spelling_key(positive):
        raise InputError(
            f"--positive {positive!r} must be one of a classifier's two classes. "
            f"{answers.source} has: {', '.join(answers.classes)}."
        )
    threshold = None if answers.threshold is None else 1 - answers.threshold
    return replace(
        answers, classes=answers.classes[::-1], scores=answers.scores[:, ::-1], threshold=threshold
    )


def _two_classes(labels: list[str], positive: str | None) -> tuple[str, ...]:
    """The negative class and the positive one. Either may be absent from a small table."""
    keys = {spelling_key(label): label for label in labels}
    if not keys:
        raise InputError("No case has a label. Fill the column `label`, or give --truth.")
    if len(keys) > 2:
        raise InputError(
            f"One `score` column needs two labels, and there are {len(keys)}: {some(labels)}. "
            "Correct the labels, or give a column `score_<class>` for each."
        )
    yes, no = keys.keys() & _YES, keys.keys() & _NO
    if positive is not None:
        chosen = spelling_key(positive)
        if chosen not in keys and len(keys) > 1:
            raise InputError(f"--positive {positive!r} is none of the labels: {some(labels)}.")
    elif len(no) == 1:
        chosen = min(keys.keys() - no, default="positive")
    elif len(yes) == 1 and (len(keys) == 1 or yes != {"1"}):  # of 1 and 2, either could be
        chosen = min(yes)
    else:
        raise InputError(f"The labels are {some(labels)}. Say with --positive which `score` is of.")
    second = keys.pop(chosen, positive or chosen)
    return min(keys.values(), default=f"not {second}"), second


def _cells(column: pd.Series) -> pd.Series:
    if pd.api.types.is_float_dtype(column):
        known = column.dropna()
        if not ((known % 1 == 0) & (known.abs() < 2**53)).all():
            return column.astype(float)
        column = column.astype("Int64")  # ids and labels, made floats by a blank
    text = column.astype("str").str.strip()
    return text.mask(text == "")
