"""A small real project, with its stages run in this process and recorded in dvc.lock."""

import json
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from dvc.repo import Repo
from PIL import Image
from safetensors.torch import load_file, save_file

from clinigate.cli import main
from clinigate.evaluation.files import write_predictions
from clinigate.models.bundle import SPEC_FILE, Bundle
from clinigate.models.predictor import Predictor
from clinigate.pipelines import receipts
from clinigate.pipelines.evidence import evidence, manifest_of
from clinigate.pipelines.init import init
from clinigate.pipelines.locks import Locks
from clinigate.pipelines.project import Project
from clinigate.registry.client import Registry
from clinigate.storage import file_digest, write_json, write_text

NAME = "spot"
CONTRACT = """\
synthetic: true
table: manifest.csv
annotations:
  disc: {format: masks, path: masks, classes: [disc]}
"""
PARAMS = """\
datasets:
  discs: {path: data/discs, split: {by: patient, test: 0.5}}
models:
  spot:
    dataset: discs
    task: classification
    target: label
    recipe: models/classifier.py
    upstream: none
    seed: 0
    hyper:
      steps: 1
      learning_rate: 0.000001
      pretrained: false
      model: {encoder: test_resnet, size: 32}
"""
POLICY = """\
promote: auto
rules:
  - {metric: auroc, at_least: 0.7}
  - {metric: auroc, not_worse_than_champion_by: 0.1}
"""


def draw(folder: Path, patients: int) -> None:
    """A disc on a random field, redder in the positive class."""
    random = np.random.default_rng(0)
    (folder / "images").mkdir(parents=True)
    (folder / "masks").mkdir()
    rows = []
    for number in range(patients):
        field = cv2.resize(random.integers(40, 200, (8, 8), np.uint8), (64, 64))
        centre = random.integers(20, 44, 2).tolist()
        mask = cv2.circle(
            np.zeros((64, 64), np.uint8), centre, int(random.integers(12, 18)), 255, -1
        )
        pixels = np.dstack([field] * 3)
        pixels[mask > 0] = (200, 70, 110) if number % 2 else (110, 70, 200)
        Image.fromarray(pixels).save(folder / "images" / f"photo-{number}.png")
        Image.fromarray(mask).save(folder / "masks" / f"photo-{number}.png")
        clinic = ["St. Mary's (北京)", "<b>x</b>"][number // 2 % 2]
        rows.append([f"images/photo-{number}.png", f"MRN-{number}", clinic, number % 2])
    table = pd.DataFrame(rows, columns=["image", "patient_id", "clinic", "label"])
    table.to_csv(folder / "manifest.csv", index=False)


class Workspace:
    def __init__(self, root: Path):
        self.root = root

    @classmethod
    def create(cls, root: Path) -> "Workspace":
        """Trained, and not yet released."""
        self = cls(root)
        init(root, demo=False)
        draw(root / "data" / "discs", patients=120)
        write_text(root / "data_contracts" / "discs.yaml", CONTRACT)
        write_text(root / "params.yaml", PARAMS)
        write_text(root / "evaluation" / f"{NAME}.yaml", POLICY)
        with chdir(root), Repo() as repo:
            repo.add("data/discs")
        for stage in ("engine", "prepare discs", f"train {NAME}", f"evaluate {NAME}"):
            assert self.run(f"stage {stage}") == 0
        self.lock()
        return self

    @property
    def model(self):
        return Project.open(self.root).model(NAME)

    @property
    def journal(self):
        return Registry(self.root).journal(NAME)

    def run(self, command: str, *more: str) -> int:
        """The exit code of a clinigate command."""
        with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as ended:
            patch.chdir(self.root)
            patch.setattr(sys, "argv", ["clinigate", *command.split(), *more])
            main()
        return ended.value.code

    def tool(self, *command) -> str:
        done = subprocess.run(command, cwd=self.root, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    def commit(self) -> None:
        self.tool("git", "add", "--all")
        self.tool("git", "commit", "--quiet", "--message", "Record the evidence")

    def edit(self, file: str, old: str, new: str) -> None:
        text = (self.root / file).read_text()
        assert old in text
        write_text(self.root / file, text.replace(old, new))

    def copy(self, root: Path) -> "Workspace":
        return Workspace(shutil.copytree(self.root, root))

    def lock(self) -> None:
        with chdir(self.root), Repo() as repo:
            repo.commit(force=True)

    def retrain(self, scale: float) -> None:
        """Stand in for another training run: scale the last layer. Below 0, the model is bad."""
        model = self.model
        spec = json.loads((model.bundle / SPEC_FILE).read_text())
        (member,) = spec["members"]
        weights = load_file(model.bundle / member["weights"])
        weights |= {key: weights[key] * scale for key in weights if key.startswith("head.")}
        save_file(weights, model.bundle / member["weights"])
        member["sha256"] = file_digest(model.bundle / member["weights"])
        write_json(model.bundle / SPEC_FILE, spec)
        bundle, manifest = Bundle.open(model.bundle), manifest_of(model)
        found = Predictor(bundle).predict_held_out(evidence(model, manifest), manifest)
        write_predictions(
            found,
            model.predictions,
            task=spec["task"],
            classes=spec["classes"],
            threshold=spec["threshold"],
        )
        receipts.write(model, Locks(Project.open(self.root)))
        self.lock()

    def release(self, scale: float | None = None) -> None:
        if scale:
            self.retrain(scale)
        assert self.run("stage release") == 0
