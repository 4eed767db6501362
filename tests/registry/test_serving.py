import base64
import io
import json
import os
import shutil
import site
import sys
import venv

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
import requests
from mlflow.pyfunc.scoring_server import invocations
from PIL import Image

from clinigate.errors import ClinigateError
from clinigate.evaluation.files import read_predictions
from clinigate.registry import embedded
from clinigate.registry.client import Registry
from clinigate.storage import write_json, write_text
from tests.registry import servers
from tests.registry.workspace import NAME

pytestmark = pytest.mark.slow
MODELS = """\
  outline:
    {dataset: discs, task: segmentation, target: disc, recipe: models/segmenter.py, upstream: none,
     hyper: {steps: 25, pretrained: false, size: 64}}
  boxes:
    {dataset: discs, task: detection, target: disc, recipe: models/detector.py, upstream: outline,
     hyper: {steps: 30, batch_size: 2, pretrained: false}}
  person:
    {dataset: discs, task: classification, target: label, recipe: models/classifier.py,
     upstream: none, case: patient_id,
     hyper: {steps: 1, pretrained: false, model: {encoder: test_resnet, size: 32}}}
"""
METRICS = {"outline": "iou", "boxes": "recall", "person": "auroc"}


@pytest.fixture(scope="module")
def project(released, tmp_path_factory):
    project = released.copy(tmp_path_factory.mktemp("serving") / "project")
    project.edit("params.yaml", "models:\n", f"models:\n{MODELS}")
    for name, metric in METRICS.items():
        policy = f"rules: [{{metric: {metric}, at_least: 0, judge: estimate}}]"
        write_text(project.root / "evaluation" / f"{name}.yaml", policy)
        assert project.run(f"stage train {name}") == 0
    project.release()
    return project


@pytest.fixture
def load(project, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", embedded.uri(project.root / "mlflow.db"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    return lambda name: mlflow.pyfunc.load_model(f"models:/{name}@champion")


@pytest.fixture(scope="module")
def server(project, tmp_path_factory):
    """`mlflow models serve`, in an environment that has the libraries but not clinigate."""
    folder = tmp_path_factory.mktemp("elsewhere")
    venv.create(folder, symlinks=True)
    (libraries,) = folder.glob("lib/*/site-packages")
    write_text(libraries / "libraries.pth", "\n".join(site.getsitepackages()))
    python = folder / "bin" / "python"
    write_text(folder / "bin" / "uvicorn", f'#!/bin/sh\nexec "{python}" -m uvicorn "$@"\n')
    (folder / "bin" / "uvicorn").chmod(0o755)
    (port,) = servers.free_ports(1)
    command = [python, "-m", "mlflow", "models", "serve", "-m", "models:/boxes@champion"]
    command += ["--env-manager", "local", "--host", servers.HOST, "--port", port]
    environment = os.environ | {
        "PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": "",
        "MLFLOW_TRACKING_URI": embedded.uri(project.root / "mlflow.db"),
    }
    url = f"http://{servers.HOST}:{port}"
    ready = servers.answers(f"{url}/ping")
    with servers.running(command, folder / "log", ready, cwd=folder, env=environment):
        yield f"{url}/invocations"


def evaluated(project, name):
    answers = read_predictions(project.root / "build" / "predictions" / name)
    return answers, [project.root / "data" / "discs" / image for image in answers.ids]


def encoded(file):
    return base64.b64encode(file.read_bytes()).decode()


def request(model, body):
    schema = model.metadata.get_input_schema()
    answer = invocations(json.dumps(body), "application/json", model, schema)
    return json.loads(answer.response)["predictions"]


def test_served_scores_are_those_evaluated_however_the_image_is_given(project, load):
    answers, files = evaluated(project, NAME)
    model, texts = load(NAME), [encoded(file) for file in files]
    served = [
        model.predict(pd.DataFrame({"image": files})),
        model.predict({"image": [str(file) for file in files]}),
        model.predict({"image": [file.read_bytes() for file in files]}),
        request(model, {"dataframe_records": [{"image": text} for text in texts]}),
        request(model, {"inputs": {"image": texts}}),
        request(model, {"instances": [{"image": text} for text in texts]}),
    ]
    for rows in served:
        assert list(pd.DataFrame(rows)["score"]) == pytest.approx(answers.scores[:, 1], abs=1e-9)


def test_uploaded_bytes_are_never_taken_for_a_path(project, load):
    file = evaluated(project, NAME)[1][0]
    with pytest.raises(mlflow.MlflowException, match="must be an image file"):
        load(NAME).predict({"image": [bytes(file)]})


def test_a_case_of_several_images_gets_one_answer(project, load):
    answers, files = evaluated(project, "person")
    model = load("person")
    rows = model.predict(pd.DataFrame({"image": files[:3], "case": ["007", "7", "007"]}))
    assert list(rows["case"]) == ["007", "7"]
    assert rows["score"][1] == pytest.approx(answers.scores[1, 1], abs=1e-9)
    assert rows["score"][0] != pytest.approx(answers.scores[0, 1], abs=1e-9)


def test_served_masks_are_those_evaluated(project, load):
    answers, files = evaluated(project, "outline")
    rows = request(load("outline"), {"inputs": {"image": [encoded(file) for file in files]}})
    masks = [np.asarray(Image.open(io.BytesIO(base64.b64decode(row["mask"])))) for row in rows]
    assert np.array_equal(masks, [answers.mask_of(at).mask for at in range(len(files))])
    assert 0 < np.mean(masks) < 1


def test_served_objects_are_those_evaluated_with_the_upstream_model_inside(project, server):
    answers, files = evaluated(project, "boxes")
    records = [{"image": encoded(file)} for file in files[:10]]
    body = {"dataframe_records": records, "params": {"min_score": 0.0}}
    rows = requests.post(server, json=body).json()["predictions"]
    for row, objects in zip(rows, answers.objects[:10], strict=True):
        found = sorted((one["score"], *one["box"]) for one in row["objects"] or [])
        expected = sorted(zip(objects.scores, *objects.boxes.T, strict=True))
        np.testing.assert_allclose(found, expected, atol=0.01)
    assert any(row["objects"] for row in rows)


def test_a_bad_request_gets_a_clear_refusal_and_never_reads_a_file(project, server):
    file = evaluated(project, "boxes")[1][0]
    cut_short = base64.b64encode(file.read_bytes()[:200]).decode()
    bodies = [
        ({"dataframe_records": [{"image": encoded(file)}, {"image": cut_short}]}, "Row 1"),
        ({"dataframe_records": [{"image": ""}]}, "Row 0"),
        ({"dataframe_records": [{"image": None}]}, "image"),
        ({"dataframe_records": [{"image": str(file)}]}, "mage"),
        ({"inputs": {"image": [str(file)]}}, "given as base64 text"),
        ({"dataframe_records": [{"photo": encoded(file)}]}, "missing inputs"),
        ({"dataframe_split": {"columns": ["image"], "data": []}}, "no image"),
    ]
    for body, hint in bodies:
        response = requests.post(server, json=body)
        assert (response.status_code, hint in response.text) == (400, True), response.text
    as_csv = requests.post(server, f"image\n{file}\n", headers={"Content-Type": "text/csv"})
    assert (as_csv.status_code, "base64 text" in as_csv.text) == (400, True)


def test_the_model_names_no_clinigate_package_and_notices_a_change_in_behaviour(project, tmp_path):
    registry = Registry(project.root)
    with registry.stored(registry.journal(NAME), 1) as stored:
        model = shutil.copytree(stored, tmp_path / "model")
    for file in ("requirements.txt", "conda.yaml", "python_env.yaml"):
        assert "clinigate" not in (model / file).read_text()
    replay = json.loads((model / "data/replay/answer.json").read_text())
    replay["answer"][0] += 0.2
    write_json(model / "data/replay/answer.json", replay)
    with (
        pytest.MonkeyPatch.context() as patch,
        pytest.raises(ClinigateError, match="stored picture"),
    ):
        patch.setattr(sys, "path", list(sys.path))
        mlflow.pyfunc.load_model(str(model))
