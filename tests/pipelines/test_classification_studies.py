"""Both studies from end to end, with the papers' recipes at a tiny size from random weights."""

import json
import re
from contextlib import chdir

import pandas as pd
import pytest

from clinigate.cli import app
from clinigate.pipelines.init import init
from clinigate.pipelines.project import Project
from clinigate.settings import read_yaml
from clinigate.storage import write_json

pytestmark = pytest.mark.slow

TINY = {"steps": 1, "batch_size": 2, "pretrained": False}
COHORT = {"seed": 0, "patients": 40, "clinics": 4}


def run(command):
    assert not app(command.split(), standalone_mode=False)


def rows_of(page):
    html = page.read_text(encoding="utf-8")
    return [re.findall("<td>(.*?)</td>", row) for row in re.findall("<tr>(<td>.*?)</tr>", html)]


def as_in_the_paper(params, name, recipe, model, **keys):
    hyper = TINY | {"model": model}
    params["models"][name] |= {"recipe": f"models/paper/{recipe}.py", "hyper": hyper, **keys}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("studies")
    init(root, demo=True)
    files = [root / name / "params.yaml" for name in (".", "pipelines/pharynx", "pipelines/fusion")]
    top, pharynx, fusion = map(read_yaml, files)
    top["phantom"] = COHORT
    top["datasets"]["phantom"]["split"] = {"test": 0.3, "validation": 0.3}

    models = pharynx["models"]
    models["paper_screen"] = dict(models["quality_screen"])
    models["paper_multi"] = dict(models["pharynx_multi"])
    as_in_the_paper(pharynx, "paper_screen", "quality_screen", {"size": 32})
    as_in_the_paper(pharynx, "paper_multi", "multi_image", {"size": 32}, ensemble=False)
    for name in ("quality_screen", "pharynx_multi"):
        tiny = TINY | {"model": {"encoder": "test_resnet", "size": 32}}
        models[name] |= {"hyper": tiny, "ensemble": False}
    # A segmenter learns something in a few steps, where SOLOv2 finds nothing.
    hyper = {"steps": 4, "batch_size": 2, "pretrained": False, "size": 64}
    models["organs"] |= {"task": "segmentation", "recipe": "models/segmenter.py", "hyper": hyper}

    fusion["models"]["paper_single"] = fusion["models"]["fusion"] | {
        "where": {"modality": "tongue"}
    }
    fusion["models"]["paper_fusion"] = dict(fusion["models"]["fusion"])
    as_in_the_paper(fusion, "paper_single", "single_modality", {"size": 64})
    as_in_the_paper(fusion, "paper_fusion", "fusion", {"size": 64})
    fusion["models"]["fusion"]["hyper"] = TINY | {"model": {"encoder": "test_resnet", "size": 32}}
    fusion["study"]["backbones"] = {"<b>Small</b>": {"model": {"encoder": "test_convnext"}}}

    for file, params in zip(files, (top, pharynx, fusion), strict=True):
        write_json(file, params)
    for name in ("paper_screen", "paper_multi", "paper_single", "paper_fusion"):
        write_json(
            root / f"evaluation/{name}.yaml", {"rules": [{"metric": "auroc", "at_least": 0.8}]}
        )
    for name in ("pharynx_multi", "organs"):
        metric = "iou" if name == "organs" else "auroc"
        write_json(
            root / f"evaluation/{name}.yaml", {"rules": [{"metric": metric, "at_least": 0.8}]}
        )
    with chdir(root):
        for stage in ("engine", "phantom data/phantom", "prepare phantom"):
            run(f"stage {stage}")
        for name in (*pharynx["models"], *fusion["models"]):
            run(f"stage train {name}")
            run(f"stage evaluate {name}")
        for study in ("pharynx", "fusion"):
            run(f"stage release --params pipelines/{study}/params.yaml")
        yield root


@pytest.fixture(scope="module")
def cohort(root):
    return pd.read_parquet(Project.open(root).dataset("phantom").manifest)


def files_of_a_patient(cohort, modalities):
    own = cohort[cohort["modality"].isin(modalities) & (cohort["quality"] != "poor")]
    visits = own.groupby(["patient_id", "visit"])
    visit = next(rows for _, rows in visits if set(rows["modality"]) == set(modalities))
    return " ".join(f"data/phantom/{image}" for image in visit.index)


@pytest.mark.parametrize(
    ("name", "modalities"),
    [
        ("paper_screen", ["throat"]),
        ("paper_multi", ["throat"]),
        ("paper_single", ["tongue"]),
        ("paper_fusion", ["tongue", "xray"]),
    ],
)
def test_a_papers_recipe_is_registered_and_predicts_with_saliency(root, cohort, name, modalities):
    files, table = files_of_a_patient(cohort, modalities), "data/phantom/manifest.csv"
    run(f"predict {name}@challenger {files} --manifest {table} --out out/{name} --saliency")
    assert pd.read_csv(root / "out" / name / "predictions.csv")["score"].between(0, 1).all()
    assert len(list((root / "out" / name / "saliency").rglob("*.jpg"))) >= len(modalities)


def test_the_pharynx_page_accounts_for_every_patient(root, cohort):
    run("study pharynx")
    rows = rows_of(root / "reports/studies/pharynx.html")
    flow = {row[0]: int(row[1]) for row in rows if re.match("In the|Excluded|Analysed", row[0])}
    patients = cohort[cohort["modality"] == "throat"].groupby("patient_id")["history"].first()
    assert flow.pop("In the dataset") == len(patients) == sum(flow.values())
    assert flow["Excluded: history is not none"] == (patients != "none").sum()

    gate = json.loads((root / "pipelines/pharynx/metrics/pharynx_multi.json").read_bytes())
    assert next(row for row in rows if row[0] == "All")[2].startswith(f"{gate['auroc']:.3f}")


def test_saliency_by_organ_takes_any_two_registered_models(root, cohort):
    files = files_of_a_patient(cohort, ["throat"])
    run(f"saliency paper_screen@challenger organs@challenger {files} --out out/organs")
    table = pd.read_csv(root / "out/organs/organs.csv")
    assert len(table) and table["saliency"].between(0, 1).all()
    best = table.groupby("organ")["saliency"].mean().idxmax()
    assert rows_of(root / "out/organs/saliency.html")[0][0] == best


def test_the_fusion_page_pairs_each_strategy_with_each_modality(root, cohort):
    run("study fusion")
    rows = rows_of(root / "reports/studies/fusion.html")
    pairs = {(row[0], row[1]): int(row[2]) for row in rows if row[1].endswith(("alone", "labels"))}
    test = cohort[cohort["subset"] == "test"]
    both = test.loc[test["modality"] == "xray", "patient_id"].nunique()
    assert pairs.pop(("&lt;b&gt;Small&lt;/b&gt;", "clean labels")) >= both
    strategies = ("Concatenation", "Addition", "Attention gate")
    assert pairs == {(s, f"{m} alone"): both for s in strategies for m in ("tongue", "xray")}
