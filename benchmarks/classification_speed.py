"""Classifier recipes against stock timm settings, with the same network and input size.

    uv run python benchmarks/classification_speed.py

Stock is what timm's train.py and inference.py do by default: its loader decodes and augments files
at every step, in float32, with every layer trained. The photos are the phantom's throats, enlarged
to 1024 x 768.
"""

import tempfile
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
import timm.optim
import torch
from segmentation_speed import WARM_UP, Stopwatch, clocks
from timm.data import ImageDataset, create_loader

from clinigate.data_contracts.check import check
from clinigate.models import classification
from clinigate.models.backend import TrainingData
from clinigate.models.cases import group_cases, read_cases
from clinigate.models.device import scope_of
from clinigate.models.predictor import Chain
from clinigate.models.recipe import read_recipe
from clinigate.models.runner import fit
from clinigate.pipelines.phantom.cohort import PhantomSettings, draw

RECIPES = Path(__file__).parents[1] / "models"
PHOTOS, BATCH, STEPS = 64, 8, WARM_UP + 16
HYPER = {"steps": STEPS, "batch_size": BATCH, "auxiliary": None}


def photos(folder: Path) -> TrainingData:
    draw(folder / "phantom", PhantomSettings(patients=48))
    files = sorted((folder / "phantom/images").glob("*throat*"))[:PHOTOS]
    for number, file in enumerate(files):
        target = folder / "data" / ("no", "yes")[number % 2] / file.name
        target.parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(target), cv2.resize(cv2.imread(str(file)), (1024, 768)))
    manifest = check(folder / "data", cache=folder / "cache").manifest
    cases = group_cases(manifest.table, [])
    return TrainingData(manifest, "label", ("no", "yes"), lambda: read_cases(manifest, cases))


def stock(recipe: dict, data: TrainingData) -> tuple[np.ndarray, np.ndarray]:
    name, size = recipe["model"]["encoder"], recipe["model"]["size"]
    options = {"img_size": size} if timm.get_pretrained_cfg(name).fixed_input_size else {}
    network = timm.create_model(name, pretrained=True, num_classes=2, **options)
    optimizer = timm.optim.create_optimizer_v2(network, "adamw", lr=5e-5)

    def loader(*, training: bool) -> torch.utils.data.DataLoader:
        return create_loader(
            ImageDataset(str(data.manifest.root)),
            (3, size, size),
            BATCH,
            is_training=training,
            use_prefetcher=False,
            num_workers=2,
        )

    passes = (batch for epoch in cycle([loader(training=True)]) for batch in epoch)
    for step, (images, labels) in enumerate(islice(passes, STEPS)):
        if step == WARM_UP:
            start = clocks()
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(images), labels).backward()
        optimizer.step()
    training = (STEPS - WARM_UP) * BATCH / (clocks() - start)

    batches = loader(training=False)
    with torch.inference_mode():
        network.eval()(next(iter(batches))[0])  # starts the workers
        start = clocks()
        count = sum(len(network(images).softmax(1)) for images, _ in batches)
    return training, count / (clocks() - start)


def ours(recipe: dict, data: TrainingData, folder: Path) -> tuple[np.ndarray, np.ndarray]:
    with scope_of(recipe):
        config = classification.configure(recipe, data)
        setup, stopwatch = classification.setup(config, data), Stopwatch()
        timed = config | {"custom_hooks": [stopwatch]}
        fit(timed, setup, validate=lambda _: 0, seed=0, state_file=folder / "s.pt", title="ours")
    # As when a bundle is loaded.
    chain, networks = Chain("classification", config, None), [setup.network.eval().requires_grad_()]
    list(chain.run(networks, [next(data.cases())], 0.5))
    start = clocks()
    count = len(list(chain.run(networks, data.cases(), 0.5)))
    return stopwatch.rate(), count / (clocks() - start)


def main(folder: Path) -> None:
    data = photos(folder)
    recipes = {
        "ConvNeXt-Tiny, last quarter trained": read_recipe(RECIPES / "classifier.py", HYPER),
        "ConvNeXt-Atto, depthwise frozen": read_recipe(RECIPES / "multi_image.py", HYPER),
    }
    # Stock goes first, because our loop changes how the process keeps freed memory.
    theirs = {name: stock(recipe, data) for name, recipe in recipes.items()}
    own = {name: ours(recipe, data, folder) for name, recipe in recipes.items()}
    print("| Images a second at 224 px | clinigate | Stock | Ratio | Ratio by CPU time |")
    print("|---|--:|--:|--:|--:|")
    for name in recipes:
        for work, a, b in zip(("Training", "Prediction"), own[name], theirs[name], strict=True):
            wall, cpu = a / b
            print(f"| {work}: {name} | {a[0]:.1f} | {b[0]:.1f} | {wall:.1f} | {cpu:.1f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
