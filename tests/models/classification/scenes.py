"""Small cases made in memory: noise, with a red square if positive and a blue one if not."""

import hashlib
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from clinigate.data_contracts.manifest import Manifest
from clinigate.models import classification
from clinigate.models.backend import Case, Photo, TrainingData
from clinigate.models.recipe import read_recipe

RECIPES = Path(__file__).parents[3] / "models"
CLASSES = ("no", "yes")


def photo(seed, *, positive=None, corner=(4, 4), **fields):
    pixels = np.random.default_rng(seed).integers(90, 160, (64, 64, 3), np.uint8)
    if positive is not None:
        top, left = corner
        pixels[top : top + 24, left : left + 24] = (240, 20, 20) if positive else (20, 20, 240)
    return Photo(f"{seed}.png", pixels, hashlib.sha256(pixels).hexdigest(), **fields)


def case(*photos):
    return Case(photos[0].id, photos)


def training_data(cases, labels, **columns):
    facts = pd.DataFrame({"label": [CLASSES[label] for label in labels], **columns})
    rows = {
        each.id: {"modality": each.modality, **row}
        for one, row in zip(cases, facts.to_dict("records"), strict=True)
        for each in one.photos
    }
    manifest = Manifest(Path(), pd.DataFrame.from_dict(rows, orient="index"))
    return TrainingData(manifest, "label", CLASSES, lambda: iter(cases))


def squares(count=24, **columns):
    corners = np.random.default_rng(0).integers(0, 40, (count, 2))
    cases = [case(photo(n, positive=n % 2, corner=corners[n])) for n in range(count)]
    return training_data(cases, [n % 2 for n in range(count)], **columns)


def started(data, model=None, **keys):
    """The default recipe on a tiny random encoder, with its head fitted."""
    config = read_recipe(RECIPES / "classifier.py", {"pretrained": False}) | keys
    config["model"] |= {"encoder": "test_resnet", "size": 64, **(model or {})}
    config = classification.configure(config, data)
    torch.manual_seed(0)
    setup = classification.setup(config, data)
    setup.network.eval()
    return config, setup


def scores(config, networks, *cases):
    return [each.scores for each in classification.predict(config, networks, cases, 0.5)]
