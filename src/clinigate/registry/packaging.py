"""A bundle as an MLflow model: safetensors, JSON and source code, with nothing pickled."""

import platform
import shutil
import sys
import zipfile
from collections.abc import Sequence
from pathlib import Path

import mlflow.pyfunc
import pandas as pd
from mlflow.models import Model

import clinigate
from clinigate.models.bundle import Bundle
from clinigate.models.predictor import Predictor
from clinigate.registry import replay, requirements, serving
from clinigate.registry.seal import BUNDLE_FOLDER
from clinigate.storage import write_json, write_text

_REPLAY = "data/replay"
_CODE = "code/clinigate.zip"


def package(bundle: Bundle, folder: Path, modalities: Sequence[str | None]) -> None:
    """Write the model, then load it as a user would and replay its stored input."""
    modalities = modalities or [None]
    shutil.copytree(bundle.path, folder / BUNDLE_FOLDER, copy_function=shutil.copyfile)
    replay.store(Predictor(bundle), folder / _REPLAY, modalities)
    _zip_source(folder / _CODE)
    _write_environment(folder)
    spec = bundle.spec
    model = Model(
        signature=serving.signature(spec),
        metadata={
            "classes": spec.classes,
            "threshold": spec.threshold,
            "synthetic": spec.synthetic,
        },
    )
    mlflow.pyfunc.add_to_model(
        model, serving.__name__, "data", _CODE, conda_env="conda.yaml", python_env="python_env.yaml"
    )
    model.save(str(folder / "MLmodel"))

    search_path = list(sys.path)  # MLflow puts the model's code at its head
    try:
        loaded = mlflow.pyfunc.load_model(str(folder), suppress_warnings=True)
    finally:
        sys.path[:] = search_path
    picture = (folder / _REPLAY / replay.PICTURE).read_bytes()
    request = pd.DataFrame({"image": picture, "modality": modalities})
    loaded.predict(request.assign(case="replay") if spec.case else request)


def _zip_source(path: Path) -> None:
    """For environments that lack clinigate. Where it is installed, that copy runs."""
    source = Path(clinigate.__file__).parent
    path.parent.mkdir()
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for file in sorted(source.rglob("*.py")):
            archive.write(file, file.relative_to(source.parent))


def _write_environment(folder: Path) -> None:
    pins = requirements.for_serving()
    python = platform.python_version()
    write_text(folder / "requirements.txt", "\n".join(pins) + "\n")
    write_json(
        folder / "python_env.yaml",
        {"python": python, "build_dependencies": ["pip"], "dependencies": ["-r requirements.txt"]},
    )
    write_json(
        folder / "conda.yaml",
        {"channels": ["conda-forge"], "dependencies": [f"python={python}", "pip", {"pip": pins}]},
    )
