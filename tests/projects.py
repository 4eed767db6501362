"""Small datasets and projects, and the commands that users run in them."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
from PIL import Image
from ruamel.yaml import YAML

REPOSITORY = Path(__file__).parents[1]
FROM_RANDOM = {"pretrained": False, "steps": 2, "batch_size": 2}
TINY_CLASSIFIER = FROM_RANDOM | {"model": {"encoder": "test_resnet", "size": 32}}
TINY_DEMO = {
    "tongue": FROM_RANDOM | {"size": 64},
    "prickles": FROM_RANDOM | {"view": {"longest_side": 64}},
    "pharynx": TINY_CLASSIFIER,
}


def tinted_photos(folder, numbers):
    """Class folders of noise, in which `sore` is the redder."""
    for number in numbers:
        label = ("healthy", "sore")[number % 2]
        pixels = np.random.default_rng(number).integers(40, 160, (8, 8, 3), np.uint8)
        pixels[..., 0] += 80 * (label == "sore")
        (folder / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).resize((48, 48), Image.BICUBIC).save(
            folder / label / f"{number}.png"
        )
    return folder


def run(folder, *command, code=0, **environment):
    """Standard output and error together, after checking the exit code."""
    result = subprocess.run(
        list(map(str, command)),
        cwd=folder,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
    )
    assert result.returncode == code, result.stdout
    assert "Traceback" not in result.stdout, result.stdout
    return result.stdout


def repro(folder, **environment):
    """The cached stages that ran."""
    stages = re.findall(r"Running stage '(.+)'", run(folder, "dvc", "repro", **environment))
    return set(stages) - {"engine", "release"}


def edit_params(folder, change):
    yaml = YAML()
    params = yaml.load(folder / "params.yaml")
    change(params)
    yaml.dump(params, folder / "params.yaml")


def shrink_demo(params):
    params["phantom"].update(patients=30, clinics=4)
    for name, hyper in TINY_DEMO.items():
        params["models"][name]["hyper"] = hyper


def append(path, text):
    path.write_text(path.read_text() + text)
