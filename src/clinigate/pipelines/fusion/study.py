"""The fusion study's page."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from pydantic import Field
from scipy.special import stdtr

from clinigate.errors import InputError
from clinigate.evaluation.answers import Answers
from clinigate.evaluation.result import Comparison, Evaluation
from clinigate.evaluation.run import Baseline, evaluate_run
from clinigate.pipelines.classifier_pages import (
    binary_classifier,
    confusion_table,
    metric_cells,
    roc_plot,
)
from clinigate.pipelines.fusion.trials import Trials
from clinigate.pipelines.project import Project
from clinigate.pipelines.studies import Block, Table, study_settings, write_page
from clinigate.settings import Settings

_METRICS = ["accuracy", "sensitivity", "specificity", "mcc", "auroc"]
_STRATEGIES = {"concat": "Concatenation", "add": "Addition", "gate": "Attention gate"}


class FusionSettings(Settings):
    models: list[str] = Field(min_length=1)  # one for each pair of modalities
    modality: str  # of the first model; backbones and label noise are compared on it
    backbones: dict[str, dict[str, Any]] = {}  # a name, and what it changes under `hyper`
    label_noise: float = Field(default=0.1, gt=0, lt=1)


def run(project: Project) -> None:
    settings = study_settings(project, "fusion", FusionSettings)
    every = [Trials(project, binary_classifier(project, name)) for name in settings.models]
    modalities = [_modalities(trials) for trials in every]
    if settings.modality not in modalities[0]:
        raise InputError(f"`modality` must be one of {', '.join(modalities[0])}.")

    sections = _backbones(every[0], settings) if settings.backbones else {}
    for trials, own in zip(every, modalities, strict=True):
        sections[f"Fusing {' and '.join(own)} ({trials.model.name})"] = _strategies(trials, own)
    title = f"Predicting {every[0].model.entry.target} from several modalities"
    write_page(project, "fusion", title, sections, synthetic=every[0].whole.synthetic)


def _modalities(trials: Trials) -> list[str]:
    config = trials.bundle.spec.config
    if not config["model"]["fusion"]:
        raise InputError(f"{trials.model.name} is no fusion model: its recipe sets no `fusion`.")
    return config["fitted"]["modalities"]


def _evaluate(trials: Trials, answers: Answers, baselines: Mapping[str, Answers]) -> Evaluation:
    rivals = [Baseline(name, theirs) for name, theirs in baselines.items()]
    target = trials.model.entry.target
    return evaluate_run(answers, trials.cases, target, policy=None, baselines=rivals)


def _backbones(trials: Trials, settings: FusionSettings) -> dict[str, list[Block]]:
    clean, noisy, noise = {}, {}, {"label_noise": settings.label_noise}
    for name, hyper in settings.backbones.items():
        answers = trials.single(settings.modality, name, hyper)
        disturbed = trials.single(settings.modality, f"{name}, noisy labels", hyper, noise)
        clean[name] = _evaluate(trials, answers, {})
        noisy[name] = _evaluate(trials, disturbed, {"clean labels": answers})
    return {
        f"Backbones on {settings.modality}": _results(clean),
        "Label noise": [
            f"Each training label was flipped with probability {settings.label_noise:g}. "
            "Validation and test labels were left alone.",
            _metrics(noisy),
            _paired(noisy),
        ],
    }


def _strategies(trials: Trials, modalities: list[str]) -> list[Block]:
    singles = {f"{name} alone": trials.single(name) for name in modalities}
    found = {name: _evaluate(trials, answers, {}) for name, answers in singles.items()}
    found |= {
        name: _evaluate(trials, trials.fused(fusion), singles)
        for fusion, name in _STRATEGIES.items()
    }
    return [*_results(found), _paired(found)]


def _results(found: Mapping[str, Evaluation]) -> list[Block]:
    curves = {name: each.curves["roc"] for name, each in found.items()}
    return [_metrics(found), roc_plot(curves, ""), confusion_table(found)]


def _metrics(found: Mapping[str, Evaluation]) -> Table:
    rows = [{"Model": name} | metric_cells(each.overall, _METRICS) for name, each in found.items()]
    return Table(pd.DataFrame(rows), "Held-out cases that got an answer, with 95% intervals.")


def _paired(found: Mapping[str, Evaluation]) -> Table:
    rows = [
        {
            "Model": name,
            "Against": pair.name,
            "Patients": pair.patients,
            "Change in accuracy": str(pair.differences["accuracy"]),
            "p, paired t": paired_t(pair),
            "Change in AUROC": str(pair.differences["auroc"]),
            "p, DeLong": pair.differences["auroc"].p,
        }
        for name, each in found.items()
        for pair in each.overall.comparisons
    ]
    caption = "Paired by patient, on the cases that both models answered. p is not corrected."
    return Table(pd.DataFrame(rows), caption)


def paired_t(pair: Comparison) -> float | None:
    """The p of Student's paired test on accuracy, without the gate's allowance for few errors."""
    gap = pair.differences["accuracy"]
    return float(2 * stdtr(pair.patients - 1, -abs(gap.value) / gap.se)) if gap.se > 0 else None
