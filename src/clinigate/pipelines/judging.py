"""Register a bundle, and judge it on today's test set beside the champions before it."""

import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd

from clinigate.console import out
from clinigate.errors import InputError, RefusedError
from clinigate.evaluation import report
from clinigate.evaluation.card import ModelCard
from clinigate.evaluation.files import write_predictions
from clinigate.evaluation.policy import Policy
from clinigate.evaluation.result import Evaluation
from clinigate.evaluation.run import Baseline, evaluate_run
from clinigate.models.bundle import Bundle
from clinigate.pipelines import decisions, display
from clinigate.pipelines.decisions import Record
from clinigate.pipelines.engine import training_fingerprint
from clinigate.pipelines.evidence import evidence, manifest_of, model_card
from clinigate.pipelines.locks import Locks
from clinigate.pipelines.project import Model
from clinigate.registry.client import Registry
from clinigate.registry.journal import Decision, Journal, Judged
from clinigate.storage import file_digest, folder_digest, value_digest, write_text


class Trial:
    """One model's test set and policy, as they are today."""

    def __init__(self, model: Model, registry: Registry, locks: Locks) -> None:
        self.model, self.registry, self.locks = model, registry, locks
        locks.verify(model.dataset.manifest)
        self.policy = Policy.read(model.policy)
        self.manifest = manifest_of(model)
        self.cases = evidence(model, self.manifest)
        # A case may hold more images than the row that stands for it.
        patients = self.manifest.take(self.manifest.table["group"].isin(self.cases.table["group"]))
        self.test_data = value_digest([patients.digest(), sorted(self.cases.table.index)])

    def workspace_bundle(self) -> str | None:
        built = self.model.bundle.exists() and self.model.predictions.exists()
        return Bundle.open(self.model.bundle).digest if built else None

    def judge_workspace(self) -> Record:
        """Register and judge the pipeline's own bundle, and write its report and decision."""
        model = self.model
        self.locks.verify(model.bundle)
        self.locks.verify(model.predictions)
        bundle = Bundle.open(model.bundle)
        self._admit(bundle)
        known = self.registry.journal(model.name).version_of(bundle.digest)
        record, evaluation, card = self._judge(
            known or self._register(bundle), bundle, model.predictions
        )
        # Its next challenger then finds these ready.
        self._cached(bundle, lambda folder: shutil.copytree(model.predictions, folder))
        pictures = self.manifest.root.exists()
        write_text(model.report, report.html(evaluation, card, pictures=pictures))
        if not decisions.in_experiment():
            record.write(model.decision)
        return record

    def judge_stored(self, version: int) -> Record:
        bundle = self.registry.bundle(self.registry.journal(self.model.name), version)
        self._admit(bundle)
        return self._judge(version, bundle, self._predictions(bundle, version))[0]

    def _admit(self, bundle: Bundle) -> None:
        name = self.model.name
        if not self._answers_the_question(bundle):
            raise InputError(f"This version of {name} has another task or classes than today's.")
        unseen = self._unseen(bundle)
        out_of_fold = self.model.entry.evidence == "out_of_fold"
        leaked = ~(unseen.any(axis=1) if out_of_fold else unseen.all(axis=1))
        if leaked.any():
            raise RefusedError(
                f"{name} was trained or tuned on {leaked.sum()} of the {len(leaked)} cases that it "
                "would be judged on, so they are no evidence. Train it again with `dvc repro`."
            )

    def _answers_the_question(self, bundle: Bundle) -> bool:
        entry, spec = self.model.entry, bundle.spec
        today = (entry.task, entry.case, set(self.manifest.classes(entry.target)))
        return (spec.task, spec.case, set(spec.classes)) == today

    def _unseen(self, bundle: Bundle) -> pd.DataFrame:
        return bundle.unseen(self.manifest.table).loc[self.cases.table.index]

    def _register(self, bundle: Bundle) -> int:
        from clinigate.registry.packaging import package
        from clinigate.registry.runs import Training, read_curves

        model = self.model
        out.print(f"Registering {model.name}.")
        params = model.entry.model_dump(mode="json") | {
            "dataset_hash": self.manifest.digest(),
            "bundle": bundle.digest,
            "threshold": bundle.spec.threshold,
            "synthetic": bundle.spec.synthetic,
        }
        tags = {"synthetic": str(bundle.spec.synthetic).lower()}
        head = ["git", "rev-parse", "--verify", "--quiet", "HEAD"]
        if commit := subprocess.run(head, cwd=model.root, capture_output=True, text=True).stdout:
            tags["mlflow.source.git.commit"] = commit.strip()
        training = Training(params, tags, read_curves(model.curves))
        used = self.manifest.usable(model.entry.target, model.entry.where).table
        modalities = sorted(used["modality"].dropna().unique()) if "modality" in used else []
        with tempfile.TemporaryDirectory() as scratch:
            package(bundle, Path(scratch), modalities)
            return self.registry.register(model.name, Path(scratch), bundle.digest, training)

    def _judge(
        self, version: int, bundle: Bundle, predictions: Path
    ) -> tuple[Record, Evaluation, ModelCard]:
        model, journal = self.model, self.registry.journal(self.model.name)
        rivals = journal.rivals(version)
        baselines = list(self._baselines(journal, rivals))
        evaluation = evaluate_run(
            predictions, self.cases, model.entry.target, policy=self.policy, baselines=baselines
        )
        decision = Decision(
            version=version,
            verdict=evaluation.verdict or "insufficient",
            bundle=bundle.digest,
            test_data=self.test_data,
            test_images=value_digest(sorted(self.cases.table["sha256"])),
            policy=file_digest(model.policy),
            predictions=folder_digest(predictions),
            setting=decisions.setting(model, self.locks),
            rivals=rivals,
            champion=journal.versions[rivals[0]].bundle if rivals else None,
        )
        attempts = journal.attempts(decision.test_images, bundle.digest)
        card = model_card(model, self.manifest, bundle)
        card = replace(card, attempts=attempts, facts={"Version": str(version), **card.facts})
        record = Record(
            model=model.name,
            decision=decision,
            locked=decisions.locked(model, self.locks),
            synthetic=bundle.spec.synthetic or evaluation.synthetic,
            attempts=attempts,
            patients=evaluation.overall.patients,
            metric=evaluation.headline,
            estimate=str(evaluation.metrics[evaluation.headline]),
            rules=[judgement.to_dict() for judgement in evaluation.rules],
            markdown=evaluation.markdown().splitlines(),
        )
        experiment = decisions.in_experiment()
        tried = journal.judgement(version, experiment=True) if experiment else None
        kept = decisions.standing(model, version, journal, self.locks, self.registry)
        if decision not in (kept, tried and tried.decision):
            watched = decisions.watched(model, self.registry)
            judged = Judged(decision=decision, experiment=experiment, watched=watched)
            self.registry.record(model.name, judged, display.of(record, evaluation, card))
        return record, evaluation, card

    def _baselines(self, journal: Journal, rivals: list[int]) -> Iterator[Baseline]:
        for version in rivals:
            bundle = self.registry.bundle(journal, version)
            name = f"{'champion' if version == journal.champion else 'earlier champion'} v{version}"
            if self._answers_the_question(bundle):
                unseen = self._unseen(bundle).any(axis=1)
                yield Baseline(name, self._predictions(bundle, version), list(unseen.index[unseen]))
            elif version == journal.champion:
                yield Baseline(f"{name}, of another task or classes", Path(), [])

    def _predictions(self, bundle: Bundle, version: int) -> Path:
        def predict(folder: Path) -> None:
            from clinigate.models.predictor import Predictor

            if not self.manifest.root.exists():
                raise InputError(f"Scoring version {version} needs the images. Run `dvc pull`.")
            out.print(f"Scoring version {version} of {self.model.name} on today's test set.")
            spec = bundle.spec
            found = Predictor(bundle).predict_held_out(self.cases, self.manifest)
            about = spec.model_dump(include={"task", "classes", "threshold", "case"})
            write_predictions(found, folder, **about)

        return self._cached(bundle, predict)

    def _cached(self, bundle: Bundle, write: Callable[[Path], object]) -> Path:
        """A bundle's predictions on this test set, written once and whole."""
        code = training_fingerprint(self.locks.project, self.model)
        key = value_digest([bundle.digest, self.test_data, code, self._unseen(bundle).to_json()])
        folder = self.registry.cache / "predictions" / key
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                write(Path(scratch, key))
                try:
                    Path(scratch, key).rename(folder)
                except OSError:
                    if not folder.exists():  # otherwise another process has just made the same
                        raise
        return folder
