"""The default detector against stock mmdetection settings, with the same network and input size.

    uv run python benchmarks/detection_speed.py [STEPS]

Stock is what mmdetection's own configs do: files decoded and resized at every step by two workers,
float32, and `inference_detector`. The photos are the phantom's tongues, enlarged to 672 px.
"""

import json
import sys
import tempfile
from copy import deepcopy
from pathlib import Path

import cv2
import numpy as np
from mmengine.config import Config
from mmengine.runner import Runner, set_random_seed
from segmentation_speed import Stopwatch, clocks

from clinigate.data_contracts.check import check
from clinigate.data_contracts.manifest import Manifest, Objects
from clinigate.evaluation.predictions import Prediction
from clinigate.evaluation.selection import validation_score
from clinigate.models import detection
from clinigate.models.backend import TrainingData
from clinigate.models.cases import group_cases, read_cases
from clinigate.models.device import scope_of
from clinigate.models.predictor import Chain
from clinigate.models.recipe import read_recipe, schedule_of
from clinigate.models.runner import fit
from clinigate.pipelines.phantom.cohort import PhantomSettings, draw

RECIPE = Path(__file__).parents[1] / "models/detector.py"
STEPS, ZOOM, HELD_OUT = 100, 3, 16


def photos(folder: Path) -> tuple[Manifest, Manifest]:
    """Training and held-out photos, each as a COCO dataset."""
    draw(folder / "phantom", PhantomSettings(patients=48))
    coco = json.loads((folder / "phantom/prickles.json").read_bytes())
    for box in coco["annotations"]:
        box |= {"bbox": [ZOOM * side for side in box["bbox"]], "area": ZOOM**2 * box["area"]}
    manifests = []
    for name, images in [("a", coco["images"][HELD_OUT:]), ("b", coco["images"][:HELD_OUT])]:
        (folder / name).mkdir()
        for image in images:
            file = Path(image["file_name"]).name
            photo = cv2.imread(str(folder / "phantom/images" / file))
            photo = cv2.resize(photo, None, fx=ZOOM, fy=ZOOM)
            cv2.imwrite(str(folder / name / file), photo)
            image |= {"file_name": file, "height": photo.shape[0], "width": photo.shape[1]}
        ids = {image["id"] for image in images}
        boxes = [box for box in coco["annotations"] if box["image_id"] in ids]
        part = coco | {"images": images, "annotations": boxes}
        (folder / name / "coco.json").write_text(json.dumps(part))
        manifests.append(check(folder / name, cache=folder / "cache").manifest)
    return manifests[0], manifests[1]


def data_of(manifest: Manifest) -> TrainingData:
    (target,) = manifest.annotations
    cases = group_cases(manifest.table, [])
    classes = manifest.classes(target)
    return TrainingData(manifest, target, classes, lambda: read_cases(manifest, cases))


def train_stock(config: dict, data: TrainingData, folder: Path) -> tuple[np.ndarray, object]:
    side, loader = config["view"]["longest_side"], config["train_dataloader"]
    crop = loader["dataset"]["pipeline"][0]["crop"]
    resize = {"scale": (side, side), "ratio_range": (0.75, 1.33), "keep_ratio": True}
    dataset = {
        "type": "CocoDataset",
        "data_root": str(data.manifest.root),
        "ann_file": "coco.json",
        "data_prefix": {"img": ""},
        "metainfo": {"classes": data.classes},
        "pipeline": [
            {"type": "LoadImageFromFile"},
            {"type": "LoadAnnotations"},
            {"type": "RandomResize", **resize},
            {"type": "RandomCrop", "crop_size": (crop, crop), "allow_negative_crop": True},
            {"type": "RandomFlip", "prob": 0.5},
            {"type": "PhotoMetricDistortion"},
            {"type": "PackDetInputs"},
        ],
    }
    stopwatch = Stopwatch()
    set_random_seed(0)
    runner = Runner(
        model=detection.setup(config, data).network,
        work_dir=str(folder / "stock"),
        train_dataloader={
            "dataset": dataset,
            "batch_size": loader["batch_size"],
            "num_workers": 2,
            "sampler": {"type": "InfiniteSampler"},
        },
        train_cfg={"by_epoch": False, "max_iters": config["steps"]},
        optim_wrapper=deepcopy(config["optim_wrapper"]),
        param_scheduler=schedule_of(config, samples=1).schedulers,
        default_hooks={"checkpoint": None},
        custom_hooks=[stopwatch],
        randomness={"seed": 0},
        default_scope="mmdet",
        log_level="ERROR",
    )
    runner.train()
    return stopwatch.rate(), runner.model.eval()


def predict_stock(network: object, data: TrainingData, side: int) -> tuple[np.ndarray, float]:
    from mmdet.apis import inference_detector

    resize = {"type": "Resize", "scale": (side, side), "keep_ratio": True}
    steps = [{"type": "LoadImageFromFile"}, resize, {"type": "PackDetInputs"}]
    network.cfg = Config({"test_dataloader": {"dataset": {"pipeline": steps}}})
    ids = list(data.manifest.table.index)
    files = [str(data.manifest.root / name) for name in ids]
    inference_detector(network, files[0])
    start = clocks()
    results = inference_detector(network, files)
    rate = len(files) / (clocks() - start)
    found = [result.pred_instances.numpy() for result in results]
    objects = [Objects(one.bboxes, one.labels, one.scores) for one in found]
    return rate, score([Prediction(i, objects=o) for i, o in zip(ids, objects, strict=True)], data)


def predict(config: dict, network: object, data: TrainingData) -> tuple[np.ndarray, float]:
    chain = Chain("detection", config, None)
    list(chain.run([network], [next(data.cases())], 0.5))
    start = clocks()
    found = list(chain.run([network], data.cases(), 0.5))
    return len(found) / (clocks() - start), score(found, data)


def score(predictions: list[Prediction], data: TrainingData) -> float:
    return validation_score(predictions, data.manifest, data.target, task="detection")


def main(folder: Path, steps: int) -> None:
    data, held_out = map(data_of, photos(folder))
    recipe = read_recipe(RECIPE, {"steps": steps})
    with scope_of(recipe):
        config = json.loads(json.dumps(detection.configure(recipe, data)))
        side = config["view"]["longest_side"]
        # Stock goes first, because our loop changes how the process keeps freed memory.
        stock_training, stock = train_stock(config, data, folder)
        stock_prediction, stock_score = predict_stock(stock, held_out, side)
        set_random_seed(0)
        setup, stopwatch = detection.setup(config, data), Stopwatch()
        timed = config | {"custom_hooks": [stopwatch]}
        fit(timed, setup, validate=lambda _: 0, seed=0, state_file=folder / "state", title="ours")
    prediction, our_score = predict(config, setup.network.eval(), held_out)

    print("| | clinigate | Stock | Ratio | Ratio by CPU time |")
    print("|---|--:|--:|--:|--:|")
    for name, ours, theirs in [
        ("Training, crops a second", stopwatch.rate(), stock_training),
        (f"Prediction at {side} px, photos a second", prediction, stock_prediction),
    ]:
        wall, cpu = ours / theirs
        print(f"| {name} | {ours[0]:.1f} | {theirs[0]:.1f} | {wall:.1f} | {cpu:.1f} |")
    print(f"| Validation score after {steps} steps | {our_score:.3f} | {stock_score:.3f} | | |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else STEPS)
