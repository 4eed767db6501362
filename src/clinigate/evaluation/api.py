"""`clinigate.evaluate`: score anyone's predictions. It needs no project, and no torch."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from clinigate.data_contracts.findings import some
from clinigate.data_contracts.images import is_image
from clinigate.data_contracts.manifest import Manifest
from clinigate.data_contracts.values import one_spelling
from clinigate.errors import InputError
from clinigate.evaluation import cases
from clinigate.evaluation import truth as truths
from clinigate.evaluation.answers import Answers
from clinigate.evaluation.coco import Listing, listing_of, read_json
from clinigate.evaluation.files import TABLE
from clinigate.evaluation.mask_folders import mask_answers
from clinigate.evaluation.policy import Matching, Policy
from clinigate.evaluation.probability_maps import is_array
from clinigate.evaluation.result import Evaluation
from clinigate.evaluation.run import Baseline, evaluate_run
from clinigate.evaluation.score_tables import table_answers, table_of, with_positive
from clinigate.evaluation.sources import (
    Source,
    coco_answers,
    linked,
    own_predictions,
    renamed,
)
from clinigate.storage import write_text

Given: TypeAlias = str | PathLike[str] | pd.DataFrame


def evaluate(
    predictions: Given,
    *,
    truth: Given | None = None,
    baseline: Given | None = None,
    policy: Policy | Mapping[str, Any] | str | Path | None = None,
    manifest: Given | None = None,
    threshold: float | None = None,
    positive: str | int | None = None,
    target: str | None = None,
    matching: str | None = None,
    patient_ids: str | None = None,
    report: str | Path | None = None,
    pictures: bool = False,
) -> Evaluation:
    """Score a table of scores, COCO results, a folder of masks or the output of `predict`.

    The keywords are the options of `clinigate evaluate`; docs/evaluation.md describes them.
    Raises `InputError` for input that cannot be scored as it is.
    """
    if threshold is not None and not np.isfinite(threshold):
        raise InputError(f"--threshold must be a number, not {threshold}.")
    if report and Path(report).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report takes an .html file, not {report}.")
    rules = None if policy is None else Policy.read(policy)
    source, named = _source(predictions), None if positive is None else str(positive)
    test_set = _test_set(source, _optional(truth), _optional(manifest), target)
    answers = test_set.answers(source, named, threshold)
    rows = test_set.rows_for(answers)
    rivals: list[Baseline] = []
    cut = answers.threshold
    if baseline is not None:
        second = (
            answers.classes[1] if answers.scores is not None and len(answers.classes) == 2 else None
        )
        rival = test_set.answers(_source(baseline), second, threshold, baseline=True)
        cut = rival.threshold if cut is None else cut
        if truth is None and len(extra := rival.ids.difference(answers.ids)):
            raise InputError(
                f"{answers.source} has no prediction for {some(list(extra))}, which the baseline "
                "has. Leaving out hard cases would raise the result."
            )
        rivals = [Baseline("the baseline", rival)]
    if answers.mask_of and threshold not in (None, cut):
        raise InputError(f"The masks in {answers.source} are cut already. Leave out --threshold.")
    table = cases.with_patients(rows, patient_ids)
    own_columns = [test_set.target, "width", "height", *test_set.manifest.annotations]
    evaluation = evaluate_run(
        answers,
        replace(test_set.manifest, table=table),
        test_set.target,
        policy=rules,
        baselines=rivals,
        columns=[] if rules and rules.slices else cases.slice_columns(table, own_columns),
        matching=Matching.read(matching) if matching else None,
    )
    evaluation = _with_exclusions(evaluation, test_set, answers)
    if report:
        from clinigate.evaluation.report import html

        write_text(Path(report), html(evaluation, None, pictures=pictures))
    return evaluation


@dataclass(frozen=True)
class _TestSet:
    manifest: Manifest  # with its unlabelled rows
    target: str
    listing: Listing | None
    source: Source  # of the model's predictions, which is read once
    content: Answers | pd.DataFrame | None
    labelled_by_model: bool  # the labels are a column of its table

    def answers(
        self,
        source: Source,
        positive: str | None,
        threshold: float | None,
        *,
        baseline: bool = False,
    ) -> Answers:
        """A baseline keeps the threshold that came with it."""
        content = self.content if source is self.source else _content(source)
        annotation, table = self.manifest.annotations.get(self.target), self.manifest.table
        if (annotation is None) != _is_scores(content):
            raise InputError(f"{_name(source)} and the model's predictions are of different tasks.")
        if isinstance(content, pd.DataFrame):
            labels = table[self.target].dropna().unique()
            if positive and set(labels) <= {"F", "M"}:
                positive = one_spelling(pd.Series([positive], name="sex")).item()
            answers = table_answers(content, _name(source), labels, positive)
        elif content:
            answers = content
        else:
            assert isinstance(source, Path) and annotation
            if source.is_dir():
                answers = mask_answers(source, annotation, threshold)
            else:
                answers = coco_answers(source, self.listing)
        answers = renamed(with_positive(answers, positive), table.index)
        compared = baseline and self.labelled_by_model
        if compared and isinstance(content, pd.DataFrame) and self.target in content:
            theirs = content[self.target].set_axis(answers.ids)
            cases.check_same_labels(table[self.target], theirs, _name(source))
        if threshold is None or (baseline and answers.threshold is not None):
            return answers
        if not 0 <= threshold <= 1 and answers.within_0_and_1:
            raise InputError(
                f"--threshold is {threshold:g}, and the scores of {_name(source)} run from 0 to 1."
            )
        if answers.mask_of:
            return answers
        if answers.scores is not None and len(answers.classes) > 2:
            raise InputError("--threshold is for two classes. Of more, the highest score is taken.")
        return replace(answers, threshold=float(threshold))

    def rows_for(self, answers: Answers) -> pd.DataFrame:
        """The labelled rows, less the further images of cases that have their one prediction."""
        rows = self.manifest.table.dropna(subset=self.target)
        if answers.case and set(answers.case) <= set(rows):
            predicted = pd.Series(rows.index.isin(answers.ids), rows.index)
            covered = predicted.groupby([rows[name] for name in answers.case]).transform("any")
            rows = rows[predicted | ~covered.fillna(False).astype(bool)]
        return rows


def _test_set(
    source: Source, truth: Source | None, manifest: Source | None, target: str | None
) -> _TestSet:
    content = _content(source)
    model, listing = content if isinstance(content, Answers) else None, None
    if _is_scores(content):
        rows = _labelled_rows(source, content, truth)
        found = Manifest(truth if isinstance(truth, Path) else Path(), rows)
    elif isinstance(truth, Path):
        outlines = _needs_outlines(source, model)
        found, target = truths.annotated(truth, target, outlines=outlines, model=model)
        rows = found.table
        if truth.suffix.lower() == ".json":
            listing = listing_of(read_json(truth), truth)
    else:
        raise InputError(f"{_name(source)} needs --truth: a folder of masks, or annotations.")
    if manifest is not None:
        aliases = listing.images if listing else {}
        rows = cases.described(rows, table_of(manifest), _name(manifest), aliases)
    if _is_scores(content):
        target = cases.label_column(rows, target, model)
        rows = rows.assign(**{target: cases.labels_of(rows[target])})
    return _TestSet(
        replace(found, table=rows), str(target), listing, source, content, truth is None
    )


def _labelled_rows(
    source: Source, content: Answers | pd.DataFrame | None, truth: Source | None
) -> pd.DataFrame:
    """The truth's rows, with any further columns that the table of predictions has."""
    if not isinstance(content, pd.DataFrame):
        content = table_of(Path(content.source) / TABLE)  # type: ignore[union-attr]
    own = cases.by_id(content, _name(source), pd.Index([]))
    if truth is None:
        return own
    is_folder = isinstance(truth, Path) and truth.is_dir()
    table = truths.folder_labels(truth) if is_folder else table_of(truth)
    rows = cases.by_id(table, _name(truth), own.index)
    own = own.set_axis(linked(own.index, rows.index, _name(source)))
    rows = rows.drop(columns=[c for c in rows if c != "label" and rows[c].isna().all()])
    return rows.join(own.loc[~own.index.duplicated(), own.columns.difference(rows.columns)])


def _content(source: Source) -> Answers | pd.DataFrame | None:
    """Clinigate's own predictions, or a table. Masks and COCO results are read after the truth."""
    if own := own_predictions(source):
        return own
    if isinstance(source, Path) and source.is_dir() and (source / TABLE).is_file():
        return table_of(source / TABLE)
    is_table = not isinstance(source, Path) or (
        source.is_file() and source.suffix.lower() != ".json"
    )
    return table_of(source) if is_table else None


def _is_scores(content: Answers | pd.DataFrame | None) -> bool:
    return isinstance(content, pd.DataFrame) or bool(content and content.scores is not None)


def _needs_outlines(source: Source, model: Answers | None) -> bool:
    if model:
        return model.has_outlines or model.task == "segmentation"
    assert isinstance(source, Path)
    return source.is_dir() or b'"counts"' in source.read_bytes()


def _with_exclusions(evaluation: Evaluation, test_set: _TestSet, answers: Answers) -> Evaluation:
    table = test_set.manifest.table
    left_out = {
        "left out as unlabelled": int(table[test_set.target].isna().sum()),
        "left out as not in the truth": int((~answers.ids.isin(table.index)).sum()),
    }
    warnings = [f"Cases {why}: {count:,}." for why, count in left_out.items() if count]
    warnings += test_set.manifest.notes
    if lookalikes := cases.lookalike_ids(evaluation.rows):
        warnings.append(
            f"{lookalikes} patient ids differ from another only as 007 does from 7, and count as "
            "different patients. If they are not, correct the table."
        )
    counts = evaluation.counts | {why: count for why, count in left_out.items() if count}
    return replace(evaluation, counts=counts, warnings=warnings + evaluation.warnings)


def _source(given: Given) -> Source:
    if isinstance(given, pd.DataFrame):
        return given
    if not isinstance(given, str | PathLike):
        raise InputError(f"Give a path or a pandas DataFrame, not a {type(given).__name__}.")
    if not Path(given).exists():
        raise InputError(f"{given} does not exist.")
    if Path(given).is_file() and (is_image(str(given)) or is_array(str(given))):
        raise InputError(f"{given} is a single mask. Give the folder of masks.")
    return Path(given)


def _optional(given: Given | None) -> Source | None:
    return None if given is None else _source(given)


def _name(source: Source) -> str:
    return str(source) if isinstance(source, Path) else "The DataFrame"
