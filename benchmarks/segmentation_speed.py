"""The default segmenter against stock mmsegmentation settings, with the same network.

    uv run python benchmarks/segmentation_speed.py

Stock is what mmsegmentation's own configs do: files decoded and resized at every step by two
workers, float32, every layer trained. The photos are the phantom's, enlarged to 768 x 576.
"""

import json
import tempfile
import time
from copy import deepcopy
from pathlib import Path

import cv2
import numpy as np
import psutil
from mmengine.config import Config
from mmengine.hooks import Hook
from mmengine.runner import Runner

from clinigate.data_contracts.check import check
from clinigate.models import segmentation
from clinigate.models.backend import TrainingData
from clinigate.models.cases import group_cases, read_cases
from clinigate.models.device import scope_of
from clinigate.models.predictor import Chain
from clinigate.models.recipe import read_recipe
from clinigate.models.runner import fit
from clinigate.pipelines.phantom.cohort import PhantomSettings, draw

RECIPE = Path(__file__).parents[1] / "models/segmenter.py"
STOCK_STEPS, STEPS, WARM_UP = 60, 100, 4
SIZE = 192  # what the recipe chooses for tongues
STOCK_PIPELINE = [
    {"type": "LoadImageFromFile"},
    {"type": "LoadAnnotations"},
    {"type": "RandomResize", "scale": (1024, SIZE), "ratio_range": (0.5, 2.0), "keep_ratio": True},
    {"type": "RandomCrop", "crop_size": (SIZE, SIZE), "cat_max_ratio": 0.75},
    {"type": "RandomFlip", "prob": 0.5},
    {"type": "PhotoMetricDistortion"},
    {"type": "PackSegInputs"},
]


def clocks() -> np.ndarray:
    """Wall seconds, and the CPU seconds of this process and its workers."""
    workers = sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())
    return np.array([time.perf_counter(), time.process_time() + workers])


class Stopwatch(Hook):
    def __init__(self) -> None:
        self.marks: list[np.ndarray] = []

    def after_train_iter(self, runner: Runner, *_: object, **__: object) -> None:
        if runner.iter + 1 in (WARM_UP, runner.max_iters):
            self.marks.append(clocks())
        self.images = (runner.max_iters - WARM_UP) * runner.train_dataloader.batch_size

    def rate(self) -> np.ndarray:
        return self.images / (self.marks[1] - self.marks[0])


def photos(folder: Path) -> TrainingData:
    draw(folder / "phantom", PhantomSettings(patients=48))
    for name in ("images", "masks"):
        (folder / "data" / name).mkdir(parents=True)
    for file in (folder / "phantom/masks").iterdir():
        photo = cv2.imread(str(folder / f"phantom/images/{file.stem}.jpg"))
        mask = (cv2.imread(str(file), cv2.IMREAD_GRAYSCALE) > 0).astype(np.uint8)
        cv2.imwrite(str(folder / f"data/images/{file.stem}.jpg"), cv2.resize(photo, (768, 576)))
        cv2.imwrite(str(folder / f"data/masks/{file.name}"), cv2.resize(mask, (768, 576)))
    manifest = check(folder / "data", cache=folder / "cache").manifest
    (target,) = manifest.annotations
    cases = group_cases(manifest.table, [])
    return TrainingData(manifest, target, (target,), lambda: read_cases(manifest, cases))


def train_stock(config: dict, data: TrainingData, folder: Path) -> tuple[np.ndarray, object]:
    model = deepcopy(config["model"])
    model["backbone"]["frozen"] = []
    model["data_preprocessor"] |= {"size": (SIZE, SIZE), "size_divisor": None}
    dataset = {
        "type": "BaseSegDataset",
        "data_root": str(data.manifest.root),
        "data_prefix": {"img_path": "images", "seg_map_path": "masks"},
        "metainfo": {"classes": ("background", "tongue")},
        "pipeline": STOCK_PIPELINE,
    }
    stopwatch = Stopwatch()
    runner = Runner(
        model=segmentation.build({"model": model}),
        work_dir=str(folder / "stock"),
        train_dataloader={
            "dataset": dataset,
            "batch_size": config["train_dataloader"]["batch_size"],
            "num_workers": 2,
            "sampler": {"type": "InfiniteSampler"},
        },
        train_cfg={"by_epoch": False, "max_iters": STOCK_STEPS},
        optim_wrapper=deepcopy(config["optim_wrapper"]),
        default_hooks={"checkpoint": None},
        custom_hooks=[stopwatch],
        default_scope="mmseg",
        log_level="ERROR",
    )
    runner.train()
    return stopwatch.rate(), runner.model.eval()


def predict_stock(network: object, data: TrainingData, side: int) -> np.ndarray:
    from mmseg.apis import inference_model

    resize = {"type": "Resize", "scale": (side * 4, side), "keep_ratio": True}
    steps = [{"type": "LoadImageFromFile"}, resize, {"type": "PackSegInputs"}]
    network.cfg = Config({"test_pipeline": steps})
    files = [str(data.manifest.root / name) for name in data.manifest.table.index]
    inference_model(network, files[0])
    start = clocks()
    for file in files:
        inference_model(network, file)
    return len(files) / (clocks() - start)


def predict(config: dict, network: object, data: TrainingData) -> np.ndarray:
    chain = Chain("segmentation", config, None)
    list(chain.run([network], [next(data.cases())], 0.5))
    start = clocks()
    found = [prediction.mask.any() for prediction in chain.run([network], data.cases(), 0.5)]
    elapsed = clocks() - start
    assert all(found), "a photo with nothing found gets no close-up, which flatters the timing"
    return len(found) / elapsed


def main(folder: Path) -> None:
    data, recipe = photos(folder), read_recipe(RECIPE, {"steps": STEPS, "size": SIZE})
    with scope_of(recipe):
        config = json.loads(json.dumps(segmentation.configure(recipe, data)))
        # Stock goes first, because our loop changes how the process keeps freed memory.
        stock_training, stock = train_stock(config, data, folder)
        stock_same, stock_512 = (predict_stock(stock, data, side) for side in (SIZE, 512))
        setup, stopwatch = segmentation.setup(config, data), Stopwatch()
        timed = config | {"custom_hooks": [stopwatch]}
        fit(timed, setup, validate=lambda _: 0, seed=0, state_file=folder / "state", title="ours")
    default = predict(config, setup.network.eval(), data)
    one_look = predict(config | {"close_ups": 0, "mirror": False}, setup.network, data)

    print("| Images a second | clinigate | Stock | Ratio | Ratio by CPU time |")
    print("|---|--:|--:|--:|--:|")
    for name, ours, theirs in [
        (f"Training at {SIZE} px", stopwatch.rate(), stock_training),
        (f"Prediction: one look; stock at {SIZE} px high", one_look, stock_same),
        (f"Prediction: default, three looks; stock at {SIZE} px high", default, stock_same),
        ("Prediction: default, three looks; stock at its usual 512", default, stock_512),
    ]:
        wall, cpu = ours / theirs
        print(f"| {name} | {ours[0]:.1f} | {theirs[0]:.1f} | {wall:.1f} | {cpu:.1f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
