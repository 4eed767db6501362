"""`clinigate check` beside CleanVision's default scan, each as a whole process.

CLINIGATE_DATA=... python benchmarks/data_check_speed.py    real photos, about a minute
python benchmarks/data_check_speed.py --scale               2,500 and 25,000 drawn images
"""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

FOLDERS = [
    "tonguexpert/images",
    "biohit/dataset",
    "bccd/BCCD/JPEGImages",
    "covid_cxr/images",
    "throats",
]
ADDED = 5
COPY_EVERY = 100
CLEANVISION = "import sys, cleanvision; cleanvision.Imagelab(sys.argv[1]).find_issues()"


def timed(*arguments: object, cache: Path) -> tuple[float, float, float, bytes]:
    """Wall seconds, CPU seconds, peak megabytes and output of a Python process."""
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"CLINIGATE_CACHE": str(cache)},
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed")
    cpu = usage.ru_utime + usage.ru_stime
    return time.perf_counter() - start, cpu, usage.ru_maxrss / 1024, output


def scan(folder: Path, cache: Path) -> tuple[float, float, float, bytes]:
    return timed("-m", "clinigate", "check", folder, "--json", cache=cache)


def beside_cleanvision(scratch: Path) -> None:
    data, folder = Path(os.environ["CLINIGATE_DATA"]), scratch / "photos"
    photos = sorted(p for name in FOLDERS for p in (data / name).rglob("*") if p.is_file())
    folder.mkdir()
    for number, photo in enumerate(photos):
        shutil.copy(photo, (folder if number >= ADDED else scratch) / f"{number}.jpg")
    first = scan(folder, scratch / "cache")
    for photo in scratch.glob("*.jpg"):
        shutil.move(photo, folder)
    later = scan(folder, scratch / "cache")
    peer = timed("-c", CLEANVISION, folder, cache=scratch)
    print(f"| {len(photos):,} real photos | Wall s | CPU s | Speed-up, wall | Speed-up, CPU |")
    print("|---|---|---|---|---|")
    runs = {"CleanVision": peer, "First scan": first, f"After adding {ADDED} files": later}
    for name, (wall, cpu, _, _) in runs.items():
        print(f"| {name} | {wall:.1f} | {cpu:.1f} | {peer[0] / wall:.1f}× | {peer[1] / cpu:.1f}× |")


def draw(folder: Path, numbers: range) -> None:
    """Random textures, with a mirrored crop of every hundredth."""
    for number in numbers:
        random = np.random.default_rng(number)
        layers = [random.random((n, n), np.float32) for n in (5, 14, 40)]
        grey = sum(cv2.resize(layer, (240, 180), interpolation=cv2.INTER_CUBIC) for layer in layers)
        grey = cv2.convertScaleAbs(grey, alpha=85)
        cv2.imwrite(str(folder / f"{number}.jpg"), grey)
        if number % COPY_EVERY == 0:
            cv2.imwrite(str(folder / f"{number}.copy.jpg"), grey[25:, :45:-1])


def scaling(scratch: Path) -> None:
    folder, done = scratch / "photos", 0
    folder.mkdir()
    print("| Drawn images | Wall s | CPU ms an image | Peak MB | Rescan CPU s | Copies | False |")
    print("|---|---|---|---|---|---|---|")
    for count in (2_500, 25_000):
        draw(folder, range(done, done := count))
        wall, cpu, peak, output = scan(folder, scratch / str(count))
        groups = json.loads(output)["duplicates"]
        right = sum(len({name.split(".")[0] for name in group}) == 1 for group in groups)
        again = scan(folder, scratch / str(count))[1]
        print(
            f"| {count:,} | {wall:.1f} | {1000 * cpu / count:.1f} | {peak:.0f} | {again:.1f} "
            f"| {right} of {count // COPY_EVERY} | {len(groups) - right} |"
        )


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        (scaling if "--scale" in sys.argv else beside_cleanvision)(Path(temporary))
