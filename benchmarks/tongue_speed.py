"""The tongue studies' analyses beside SciPy and scikit-image, on generated data.

Run: python benchmarks/tongue_speed.py
"""

import time
from collections.abc import Callable

import cv2
import numpy as np
from scipy import stats
from skimage.measure import regionprops_table

from clinigate.evaluation.predictions import Prediction
from clinigate.pipelines.papillae.statistics import power_p_values
from clinigate.pipelines.tongue.measure import measure
from clinigate.pipelines.tongue.objects import of_instances

PEER_ROUNDS = 100
PROPERTIES = ["centroid", "area", "axis_major_length", "axis_minor_length", "perimeter", "solidity"]
random = np.random.default_rng(0)


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def scipy_rounds(first: np.ndarray, second: np.ndarray) -> None:
    for share in random.uniform(0.4, 1, PEER_ROUNDS):
        groups = [random.choice(group, round(share * len(group))) for group in (first, second)]
        stats.permutation_test(
            groups, lambda a, b, axis: a.mean(axis) - b.mean(axis), n_resamples=10_000, rng=random
        )


def large_photo() -> Prediction:
    region, instances = np.zeros((3456, 5184), np.uint8), np.zeros((3456, 5184), np.int32)
    cv2.ellipse(region, (2600, 600), (1700, 2600), 10, 0, 360, 1, cv2.FILLED)
    places = np.argwhere(region[::100, ::100])[:, ::-1] * 100
    for number, place in enumerate(places.tolist(), 1):
        cv2.circle(instances, place, int(random.integers(20, 45)), number, cv2.FILLED)
    return Prediction("photo", instances=instances, region=region > 0)


def main() -> None:
    first, second, photo = random.poisson(12, 86), random.poisson(10, 26), large_photo()
    rows = [
        (
            "Power analysis: 112 subjects, 1,000 × 10,000",
            cpu_seconds(lambda: power_p_values(first, second, random)),
            f"SciPy, scaled from {PEER_ROUNDS} rounds",
            cpu_seconds(lambda: scipy_rounds(first, second)) * 1000 / PEER_ROUNDS,
        ),
        (
            f"Size and shape of {photo.instances.max():,} papillae at 18 megapixels",
            cpu_seconds(lambda: of_instances(photo.instances)),
            "scikit-image",
            cpu_seconds(lambda: regionprops_table(photo.instances, properties=PROPERTIES)),
        ),
    ]
    print("| Task | CPU seconds | Peer | CPU seconds | Ratio |\n|---|---|---|---|---|")
    for task, ours, peer, theirs in rows:
        print(f"| {task} | {ours:.2f} | {peer} | {theirs:.2f} | {theirs / ours:.0f}× |")
    whole = cpu_seconds(lambda: measure(photo, mm_per_pixel=0.01, threshold=0.5))
    print(f"| The same with the midline and regional counts | {whole:.2f} | | | |")


if __name__ == "__main__":
    main()
