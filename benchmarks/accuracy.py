"""Held-out scores on public data, through `clinigate init`, `clinigate add` and `dvc repro`.

    CLINIGATE_DATA=... uv run python benchmarks/accuracy.py FOLDER [TRIAL...]

Each trial is a project in FOLDER, kept so that its report can be read. Classifiers stand beside a
logistic regression on frozen ConvNeXt-Tiny features, on the same folds and cases.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageOps
from ruamel.yaml import YAML

import clinigate
from clinigate.evaluation.run import evaluate_run
from clinigate.pipelines.evidence import evidence, manifest_of
from clinigate.pipelines.project import Model, Project

INVERTED = (266, 278, 284)  # BioHit's masks


def biohit_protocol(data: Path, folder: Path) -> Path:
    """The ids divisible by five are the test set, and the inverted masks are set right."""
    shutil.copytree(data / "biohit/dataset", folder / "images", copy_function=shutil.copyfile)
    (folder / "masks").mkdir()
    for file in (data / "biohit/groundtruth").rglob("*.*"):
        mask = Image.open(file).convert("L")
        mask = ImageOps.invert(mask) if int(file.stem) in INVERTED else mask
        mask.save(folder / "masks" / f"{file.stem}.png")
    rows = [
        (f"images/{file.name}", "train" if int(file.stem) % 5 else "test")
        for file in sorted((folder / "images").iterdir())
    ]
    pd.DataFrame(rows, columns=["image", "split"]).to_csv(folder / "manifest.csv", index=False)
    return folder


def covid_or_not(data: Path, folder: Path) -> Path:
    """One label for each patient. Those who have both are left unlabelled."""
    shutil.copytree(data / "covid_cxr/images", folder / "images", copy_function=shutil.copyfile)
    table = pd.read_csv(data / "covid_cxr/manifest.csv", dtype=str)
    finding = table.pop("finding").replace(["todo", "Unknown"], None)
    table["covid"] = finding.map(lambda x: "yes" if "COVID" in x else "no", na_action="ignore")
    table.loc[table.groupby("patientid")["covid"].transform("nunique") > 1, "covid"] = None
    table.to_csv(folder / "manifest.csv", index=False)
    return folder


@dataclass(frozen=True)
class Trial:
    source: str | Callable[[Path, Path], Path]  # a folder of the data, or what makes one
    task: str
    metrics: tuple[str, ...]
    label: str | None = None
    model: dict[str, object] = field(default_factory=dict)  # changes to what `add` drafts


FOLDS = {"evidence": "out_of_fold"}
PATIENTS = {"recipe": "models/multi_image.py", "case": "patient_id"}
OBJECTS = ("recall", "precision", "ap50")
TRIALS = {
    "biohit": Trial("biohit", "segmentation", ("iou",)),
    "throats": Trial("throats", "classification", ("auroc",)),
    "bccd": Trial("bccd", "detection", ("f1", *OBJECTS)),
    "tongue": Trial(biohit_protocol, "segmentation", ("iou", "precision", "accuracy", "hd95")),
    "throats_folds": Trial("throats", "classification", ("auroc",), model=FOLDS),
    "sex_folds": Trial("covid_cxr", "classification", ("auroc",), "sex", FOLDS),
    "coating_folds": Trial("tonguexpert", "classification", ("auroc",), "labels_tai", FOLDS),
    "covid_patients": Trial(covid_or_not, "classification", ("auroc",), "covid", PATIENTS | FOLDS),
    "nuclei_counts": Trial(
        "nuclei", "segmentation", ("f1", "count_spearman"), model={"recipe": "models/papillae.py"}
    ),
    "nuclei_boxes": Trial("nuclei", "detection", OBJECTS),
}


def run(folder: Path, *command: object) -> None:
    with (folder.parent / f"{folder.name}.log").open("a") as log:
        subprocess.run(list(map(str, command)), cwd=folder, stdout=log, stderr=log, check=True)


def make_project(name: str, root: Path) -> None:
    trial, data = TRIALS[name], Path(os.environ["CLINIGATE_DATA"]).resolve()
    root.mkdir(parents=True)
    run(root, "clinigate", "init", ".")
    source = trial.source
    path = source(data, root / "data" / name) if callable(source) else data / source
    options = ["--task", trial.task, *(["--label", trial.label] if trial.label else [])]
    run(root, "clinigate", "add", name, path, *options, "--accept-exclusions")
    yaml = YAML()
    params = yaml.load(root / "params.yaml")
    params["models"][name].update(trial.model)
    if FOLDS.items() <= trial.model.items():
        params["datasets"][name]["split"]["test"] = 0
    yaml.dump(params, root / "params.yaml")


def linear_probe(model: Model) -> pd.DataFrame:
    """The peer's scores. Unlike the product, it also trains on the validation rows."""
    import timm
    import torch
    from sklearn.linear_model import LogisticRegressionCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    whole, target = manifest_of(model), model.entry.target
    rows, held_out = whole.usable(target).table, evidence(model, whole).table
    encoder = timm.create_model("convnext_tiny.fb_in1k", pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(encoder))
    with torch.inference_mode():
        pictures = (transform(Image.fromarray(whole.image(image))) for image in rows.index)
        features = np.vstack([encoder(picture[None]) for picture in pictures])
    scores = []
    for fold, own in held_out.groupby("fold"):
        fitted = (rows["subset"] != "test") & (rows["fold"].isna() | (rows["fold"] != fold))
        search = LogisticRegressionCV(
            Cs=np.logspace(-4, 0, 5), l1_ratios=[0], scoring="neg_log_loss", max_iter=1000,
            use_legacy_attributes=False,
        )  # fmt: skip
        probe = make_pipeline(StandardScaler(), search)
        probe.fit(features[fitted], rows.loc[fitted, target].astype(str))
        chances = probe.predict_proba(features[rows.index.get_indexer(own.index)])
        scores.append(pd.DataFrame(chances, own.index, probe.classes_).add_prefix("score_"))
    facts = {"label": held_out[target], "patient_id": held_out["group"]}
    return pd.concat(scores).assign(**facts)


def measure(name: str, root: Path) -> None:
    if not root.exists():
        make_project(name, root)
    start = time.perf_counter()
    run(root, "dvc", "repro")
    minutes = (time.perf_counter() - start) / 60
    model = Project.open(root).model(name)
    held_out = evidence(model, manifest_of(model))
    found = evaluate_run(model.predictions, held_out, model.entry.target, policy=None)
    scores = "; ".join(f"{key} {found.metrics[key].value:.4f}" for key in TRIALS[name].metrics)
    headline = found.metrics[TRIALS[name].metrics[0]]
    peer = ""
    if model.entry.by_fold and not model.entry.case:
        peer = str(clinigate.evaluate(linear_probe(model)).metrics["auroc"])
    verdict = json.loads(model.decision.read_bytes())["decision"]["verdict"]
    cells = [name, found.overall.cases, scores, f"{headline.low:.3f} to {headline.high:.3f}", peer]
    print("|", " | ".join(map(str, [*cells, verdict, f"{minutes:.1f}"])), "|", flush=True)


if __name__ == "__main__":
    print("| Trial | Cases | Scores | Interval of the first | Peer | Verdict | Minutes |")
    print("|---" * 7 + "|")
    for each in sys.argv[2:] or TRIALS:
        measure(each, Path(sys.argv[1]).resolve() / each)
