"""Variants of a fusion model, trained for comparison only and scored on that model's cases."""

import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from clinigate.data_contracts.manifest import Manifest
from clinigate.evaluation.answers import Answers
from clinigate.evaluation.files import read_predictions, write_predictions
from clinigate.evaluation.predictions import Prediction
from clinigate.models.bundle import Bundle
from clinigate.models.cases import group_cases
from clinigate.models.predictor import Predictor
from clinigate.models.training import train
from clinigate.pipelines.engine import training_fingerprint
from clinigate.pipelines.evidence import evidence, manifest_of
from clinigate.pipelines.project import Model, Project
from clinigate.storage import value_digest

Hyper = Mapping[str, Any]
_ONE_STREAM: Hyper = {"model": {"fusion": None, "hidden": []}}


class Trials:
    def __init__(self, project: Project, model: Model) -> None:
        self.model, self.bundle = model, Bundle.open(model.bundle)
        self.whole = manifest_of(model)
        self.cases = evidence(model, self.whole)
        self.engine = value_digest(training_fingerprint(project, model))

    def fused(self, fusion: str) -> Answers:
        if fusion == self.bundle.spec.config["model"]["fusion"]:
            return read_predictions(self.model.predictions)
        return self._answers(fusion, {}, {"model": {"fusion": fusion}})

    def single(self, modality: str, name: str = "alone", *changes: Hyper) -> Answers:
        """One stream, straight to the output layer."""
        return self._answers(f"{modality} {name}", {"modality": [modality]}, _ONE_STREAM, *changes)

    def _answers(self, name: str, where: dict[str, list[str]], *changes: Hyper) -> Answers:
        entry = self.model.entry
        update = {
            "recipe": self.model.root / entry.recipe,
            "where": entry.where | where,
            "hyper": merged(entry.hyper, *changes),
        }
        variant = replace(self.model, entry=entry.model_copy(update=update))
        # Finished networks stay in `work`, so an interrupted study goes on where it stopped.
        work = self.model.checkpoints.with_suffix(".trials") / value_digest(name)[:16]
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            bundle = train(
                variant.entry,
                self.whole,
                bundle=folder / name.replace("/", " "),
                work=work,
                curves=folder / "curves.csv",
                upstream=self.bundle.upstream,
                engine=self.engine,
            )
            assert bundle, "only the first of several ranks gets a bundle, and a study has one"
            write_predictions(
                self._by_case(Predictor(bundle), evidence(variant, self.whole)),
                folder,
                task=entry.task,
                classes=bundle.spec.classes,
                threshold=bundle.spec.threshold,
            )
            return read_predictions(folder)

    def _by_case(self, predictor: Predictor, rows: Manifest) -> Iterator[Prediction]:
        """The predictions under the ids of the fusion model's cases, so that they can be paired."""
        entry = self.model.entry
        found = {p.id: p for p in predictor.predict_held_out(rows, self.whole)}
        images = group_cases(self.whole.usable(entry.target, entry.where).table, entry.case)
        lacking = Prediction("", no_answer="no image of this modality")
        for case in self.cases.table.index:
            yield replace(next((found[i] for i in images[case] if i in found), lacking), id=case)


def merged(*layers: Hyper) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in (item for layer in layers for item in layer.items()):
        nested = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if nested else value
    return result
