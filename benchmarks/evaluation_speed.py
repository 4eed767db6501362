"""Scoring speed beside its peers, on generated data. Needs `uv sync --group bench`.

Run: python benchmarks/evaluation_speed.py
"""

import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import hotcoco
import numpy as np
import pandas as pd
import rapidstats
from scipy import stats
from scipy.special import expit
from sklearn import metrics as sk

from clinigate import evaluate
from clinigate.evaluation.measures import Cohort, bootstrap
from clinigate.evaluation.pixels import to_levels
from clinigate.evaluation.ranking import Ranking
from clinigate.evaluation.segmentation import MaskPair, Segmentation

random = np.random.default_rng(0)


def seconds(work: Callable[[], object], repeats: int) -> tuple[float, float]:
    """The least CPU and wall time."""
    times = []
    for _ in range(repeats):
        start = time.process_time(), time.perf_counter()
        work()
        times.append((time.process_time() - start[0], time.perf_counter() - start[1]))
    return min(times)


def compare(task: str, ours: Callable[[], object], peer: str, theirs: Callable[[], object]) -> None:
    (cpu, wall), (peer_cpu, peer_wall) = seconds(ours, 2), seconds(theirs, 1)
    print(
        f"| {task} | {cpu:.3f} ({wall:.3f}) | {peer} | {peer_cpu:.2f} ({peer_wall:.2f}) "
        f"| {peer_cpu / cpu:.1f}× |",
        flush=True,
    )


def scores(rows: int, clinics: int) -> pd.DataFrame:
    patient = np.arange(rows) // 2
    label = (random.random(rows) < 0.4)[patient].astype(int)
    columns = {"id": np.arange(rows), "label": label, "patient_id": patient}
    score = expit(1.7 * label - 1 + random.normal(size=rows))
    return pd.DataFrame(columns | {"score": score, "clinic": patient % clinics})


def auroc_bootstrap(rows: int, resamples: int) -> None:
    table = scores(rows, 1)
    label, score = table["label"].to_numpy(bool), table["score"].to_numpy()

    def ours() -> object:
        cohort = Cohort.of(table["patient_id"])
        ranking = Ranking(score, label, cohort.patients, cohort.size)
        grains = {"auroc": 1 / cohort.size}
        return bootstrap(lambda w: {"auroc": ranking.auroc(w)}, grains, cohort.size, resamples)

    peer = rapidstats.Bootstrap(iterations=resamples, seed=0)
    task = f"AUROC bootstrap by patient, {rows:,} rows × {resamples:,}"
    compare(task, ours, "rapidstats, by row", lambda: peer.roc_auc(label, score))


def classification() -> None:
    table = scores(5000, 1).drop(columns="clinic")

    def three(label: np.ndarray, score: np.ndarray) -> list[float]:
        called = score >= 0.5
        return [
            sk.roc_auc_score(label, score),
            sk.f1_score(label, called),
            sk.cohen_kappa_score(label, called),
        ]

    def theirs() -> object:
        data = (table["label"].to_numpy(), table["score"].to_numpy())
        return stats.bootstrap(data, three, paired=True, n_resamples=1000, method="percentile")

    task, peer = (
        "Every classification metric with intervals, 5,000 rows",
        "SciPy + scikit-learn, three",
    )
    compare(task, lambda: evaluate(table), peer, theirs)


def pixels() -> None:
    y, x = np.mgrid[:576, :768]
    depth = 1 - np.hypot((x - 384) / 200, (y - 288) / 220)
    true = np.repeat((depth > 0)[None], 46, axis=0).astype(np.uint8)
    chances = expit((15 * depth + random.normal(size=true.shape)).astype(np.float32))
    called = (chances >= 0.5).astype(np.uint8)

    def ours() -> object:
        images = map(MaskPair, true, called, (to_levels(each[None]) for each in chances))
        scorer = Segmentation.of(images, ("tongue",), boundaries=False)
        return scorer.measure(Cohort.of(np.arange(46)))

    def theirs() -> object:
        a, b = true.ravel(), called.ravel()
        return sk.f1_score(a, b), sk.cohen_kappa_score(a, b), sk.roc_auc_score(a, chances.ravel())

    task = "Pixel F1, kappa and AUC with intervals, 46 masks of 768 × 576"
    compare(task, ours, "scikit-learn, no intervals", theirs)


def detectors(folder: Path) -> None:
    def entries(boxes: np.ndarray, key: str, values: np.ndarray) -> list[dict[str, object]]:
        return [
            {"image_id": image, "category_id": 1, "bbox": box, key: value}
            for image in range(len(boxes))
            for box, value in zip(
                boxes[image].round(2).tolist(), values[image].tolist(), strict=True
            )
        ]

    boxes = np.dstack(
        [random.uniform(0, 700, (224, 300, 2)), random.uniform(12, 24, (224, 300, 2))]
    )
    true = entries(boxes[:, :200], "id", np.arange(1, 224 * 200 + 1).reshape(224, 200))
    images = [{"id": n, "file_name": f"{n}.jpg", "width": 768, "height": 768} for n in range(224)]
    files = {"truth": {"images": images, "categories": [{"id": 1, "name": "prickle"}]}}
    files["truth"]["annotations"] = [entry | {"area": 300, "iscrowd": 0} for entry in true]
    for name in ("new", "old"):
        score = expit(random.normal(size=(224, 300)) + np.where(np.arange(300) < 200, 1, -1))
        files[name] = entries(boxes + random.normal(0, 1.3, boxes.shape), "score", score)
    truth, new, old = paths = [folder / f"{name}.json" for name in files]
    for path, content in zip(paths, files.values(), strict=True):
        path.write_text(json.dumps(content))

    def theirs() -> object:
        coco = hotcoco.COCO(str(truth))
        runs = [hotcoco.COCOeval(coco, coco.load_res(str(path)), "bbox") for path in (old, new)]
        for run in runs:
            run.params.max_dets = [1, 10, 300]
            run.evaluate()
        return hotcoco.compare(*runs, n_bootstrap=1000)

    task = "Two detectors from files, 224 images × 300 boxes, 1,000 paired resamples"
    compare(task, lambda: evaluate(new, truth=truth, baseline=old), "hotcoco", theirs)


def full_report(folder: Path) -> str:
    table = scores(100_000, 60)
    table.to_csv(folder / "new.csv", index=False)
    table.assign(score=table["score"] * random.random(len(table))).to_csv(folder / "old.csv")
    command = [sys.executable, "-m", "clinigate", "evaluate", folder / "new.csv", "--json"]
    command += ["--baseline", folder / "old.csv", "--report", folder / "report.html"]
    quiet, start = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)], time.perf_counter()
    _, status, usage = os.wait4(
        os.posix_spawn(command[0], command, os.environ, file_actions=quiet), 0
    )
    assert status == 0
    megabytes = usage.ru_maxrss / (1 << (20 if sys.platform == "darwin" else 10))
    return (
        "The command, with a baseline and the report, for 100,000 rows and 60 clinics: "
        f"{usage.ru_utime + usage.ru_stime:.1f} CPU s ({time.perf_counter() - start:.1f} s wall), "
        f"{megabytes:.0f} MB."
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        # First, while this process is small: a child's peak memory starts from its parent's.
        print(full_report(Path(scratch)), end="\n\n")
        print("| Work | clinigate, CPU s (wall) | Peer | CPU s (wall) | Ratio of CPU time |")
        print("|---" * 5 + "|")
        auroc_bootstrap(1348, 2000)
        auroc_bootstrap(100_000, 200)
        classification()
        pixels()
        detectors(Path(scratch))
