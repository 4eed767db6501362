"""The pharynx study's page."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from clinigate.data_contracts.manifest import Manifest, matching
from clinigate.evaluation import text
from clinigate.evaluation.card import patients_table
from clinigate.evaluation.clinics import clinic_alone
from clinigate.evaluation.files import read_predictions
from clinigate.evaluation.policy import Policy, Slicing
from clinigate.evaluation.result import Evaluation
from clinigate.evaluation.roc import auroc, compare_aurocs, roc_curve
from clinigate.evaluation.run import evaluate_run
from clinigate.evaluation.slices import FEWEST_SHOWN, level_names
from clinigate.models.bundle import Bundle
from clinigate.models.entry import NO_UPSTREAM
from clinigate.models.predictor import Predictor, screened_batches
from clinigate.pipelines.classifier_pages import (
    binary_classifier,
    confusion_table,
    metric_cells,
    roc_plot,
)
from clinigate.pipelines.evidence import evidence, manifest_of
from clinigate.pipelines.pharynx.interpretation import interpret
from clinigate.pipelines.project import Model, Project
from clinigate.pipelines.studies import Block, Table, study_settings, write_page
from clinigate.settings import Settings

_METRICS = ["auroc", "sensitivity", "specificity", "no_answer_rate"]
_AGE_GROUP = "age group"


class PharynxSettings(Settings):
    model: str
    organs: str = NO_UPSTREAM  # `none` leaves out the saliency
    age: Slicing = Slicing(bins=[10, 20, 40])


def run(project: Project) -> None:
    settings = study_settings(project, "pharynx", PharynxSettings)
    model = binary_classifier(project, settings.model)
    whole, predictor = manifest_of(model), Predictor(Bundle.open(model.bundle))
    if "age" in whole.table:
        whole.table[_AGE_GROUP] = level_names(whole.table["age"], settings.age.bins)
    rows = whole.usable(model.entry.target, model.entry.where)

    sections = {"Patients": _patients(model, whole, rows, predictor)}
    if model.entry.upstream != NO_UPSTREAM:
        sections["Quality screen"] = _scores(project.model(model.entry.upstream))
    sections["Classification"] = _classification(model, whole, rows)
    if settings.organs != NO_UPSTREAM:
        organs = project.model(settings.organs)
        held_out = rows.table["group"].isin(evidence(model, whole).table["group"])
        measurements = project.root / "reports" / "studies" / "pharynx_organs.csv"
        sections["Organ model"] = _scores(organs)
        sections |= interpret(
            predictor, Predictor(Bundle.open(organs.bundle)), rows.take(held_out), measurements
        )
    title = f"Predicting {model.entry.target} from several images"
    write_page(project, "pharynx", title, sections, synthetic=whole.synthetic)


def _patients(model: Model, whole: Manifest, rows: Manifest, predictor: Predictor) -> list[Block]:
    """The paper's flow chart and baseline table."""
    where, target = dict(model.entry.where), model.entry.target
    modality = {"modality": where.pop("modality")} if "modality" in where else {}
    left = whole.table[matching(whole.table, modality)]
    accepted = left.index
    if predictor.upstream:
        batches = screened_batches(predictor.cases(rows), predictor.upstream)
        accepted = pd.Index([p.id for batch in batches for case in batch for p in case.photos])
    tests = {
        **{why: left["excluded"] != why for why in left["excluded"].dropna().unique()},
        **{f"{k} is not {' or '.join(v)}": matching(left, {k: v}) for k, v in where.items()},
        f"no value of {target}": left[target].notna(),
        "refused by the quality screen": left.index.to_series().isin(accepted),
    }
    steps = [("In the dataset", left["group"].nunique(), len(left))]
    for why, passes in tests.items():
        kept = left[passes[left.index]]
        if len(kept) < len(left):
            lost = left["group"].nunique() - kept["group"].nunique()
            steps.append((f"Excluded: {why}", lost, len(left) - len(kept)))
        left = kept
    parts = left.groupby(np.where(left["subset"] == "test", "Test", "Development"))
    for name, part in [("Analysed", left), *parts]:
        clinics = f", {part['clinic'].nunique()} clinics" if "clinic" in part else ""
        steps.append((name + clinics, part["group"].nunique(), len(part)))
    subsets = {
        f"{name}, {label}": own for name, part in parts for label, own in part.groupby(target)
    }
    columns = [_AGE_GROUP, "age", "group"]
    return [
        Table(
            pd.DataFrame(steps, columns=["", "Patients", "Images"]),
            "A patient counts as excluded at the step that takes their last image.",
        ),
        _table(patients_table({k: v.filter(columns) for k, v in subsets.items()}, [_AGE_GROUP])),
    ]


def _evaluation(model: Model, whole: Manifest) -> Evaluation:
    held_out, policy = evidence(model, whole), Policy.read(model.policy)
    return evaluate_run(model.predictions, held_out, model.entry.target, policy=policy)


def _table(table: text.Table, caption: str = "") -> Table:
    return Table(pd.DataFrame(table.rows, columns=table.head), caption)


def _scores(model: Model) -> list[Block]:
    found = _evaluation(model, manifest_of(model))
    if found.overall.per_class:
        return [_table(text.classes_table(found), text.summary(found))]
    return [_table(text.metrics_table(found, found.key_metrics), text.summary(found))]


def _classification(model: Model, whole: Manifest, rows: Manifest) -> list[Block]:
    found, answers = _evaluation(model, whole), read_predictions(model.predictions)
    scores = pd.Series(np.asarray(answers.scores)[:, 1], answers.ids).dropna()
    cases = whole.table.loc[scores.index].filter(["group", _AGE_GROUP])
    positive = whole.table[model.entry.target] == found.classes[1]
    cases = cases.assign(score=scores, positive=positive[scores.index])
    ages = cases.groupby(_AGE_GROUP, observed=True) if _AGE_GROUP in cases else []
    groups = {"All": cases} | {
        f"Age {name}": own for name, own in ages if own["group"].nunique() >= FEWEST_SHOWN
    }
    clinics = {"All": found.overall} | found.slices.get("clinic", {})
    by_clinic = [{"Clinic": name} | metric_cells(each, _METRICS) for name, each in clinics.items()]
    return [
        Table(
            pd.DataFrame(_delong_row(name, own, cases) for name, own in groups.items()),
            f"Answered cases, with DeLong's 95% intervals and tests. Groups of fewer than "
            f"{FEWEST_SHOWN} patients are not shown.",
        ),
        roc_plot({k: roc_curve(v["positive"], v["score"]) for k, v in groups.items()}, ""),
        confusion_table({model.name: found}),
        Table(pd.DataFrame(by_clinic), text.summary(found)),
        *_clinic_alone(rows, model.entry.target, found.classes),
        *found.warnings,
        _table(text.rules_table(found), "The policy's rules, without the champion."),
    ]


def _delong_row(name: str, own: pd.DataFrame, cases: pd.DataFrame) -> dict[str, Any]:
    area, others = (
        auroc(part["positive"], part["score"], part["group"])
        for part in (own, cases[~cases["group"].isin(own["group"])])
    )
    chance = compare_aurocs(own["positive"], own["score"], np.zeros(len(own)), own["group"])
    error = np.hypot(area.se, others.se)  # the two groups are independent
    return {
        "": name,
        "Patients": own["group"].nunique(),
        "AUROC": str(area),
        "p against chance": chance.p,
        "p against the others": 2 * ndtr(-abs(area.value - others.value) / error)
        if error
        else None,
    }


def _clinic_alone(rows: Manifest, target: str, classes: Sequence[str]) -> list[Block]:
    table = rows.table
    if "clinic" not in table:
        return []
    labels, patients = table[target].map(classes.index), pd.factorize(table["group"], sort=True)[0]
    alone = clinic_alone(table["clinic"], labels.to_numpy(), patients)
    return [
        f"Over all {len(table):,} images, a guess from the clinic alone predicts {target} with "
        f"AUROC {alone:.3f}. A model tested at the clinics that it was trained at could reach that "
        "without looking at the patient."
    ]
