"""Time and peak memory of counting papillae in an 18-megapixel photo, from a cold process.

    uv run python benchmarks/large_photo.py

The light recipes are trained briefly on the phantom: the counts only show that work was done.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
WIDTH, HEIGHT = 5184, 3456


def prepare(folder: Path) -> None:
    import cv2
    import numpy as np

    from clinigate.data_contracts.check import check
    from clinigate.data_contracts.contract import Contract
    from clinigate.models.entry import ModelEntry
    from clinigate.models.training import train
    from clinigate.pipelines.phantom.cohort import PhantomSettings, draw
    from clinigate.settings import load

    draw(folder / "phantom", PhantomSettings(patients=30))
    contract = load(Contract, ROOT / "data_contracts/phantom.yaml")
    manifest = check(folder / "phantom", contract, folder / "cache").manifest.usable("papillae")
    manifest.table["fold"] = 0
    manifest.table["subset"] = ["validation"] + ["train"] * (len(manifest.table) - 1)
    bundle = None
    for target, recipe, hyper in [
        ("tongue", "segmenter.py", {"steps": 60, "size": 128}),
        ("papillae", "papillae.py", {"steps": 500}),
    ]:
        recipe = ROOT / "models" / recipe
        entry = ModelEntry(
            dataset="phantom", task="segmentation", target=target, recipe=recipe, hyper=hyper
        )
        paths = {"bundle": folder / target, "work": folder / "work", "curves": folder / "curves"}
        bundle = train(entry, manifest, upstream=bundle, **paths)

    photo = manifest.image(manifest.table.index[0])[..., ::-1]
    cv2.imwrite(str(folder / "tongue.jpg"), cv2.resize(photo, (WIDTH, HEIGHT)))
    tile = cv2.resize(photo, (864, 864))  # papillae of about the size that the network expects
    cv2.imwrite(str(folder / "mosaic.jpg"), np.tile(tile, (HEIGHT // 864, WIDTH // 864, 1)))


def count(folder: Path, photo: str) -> None:
    start = time.perf_counter()
    from clinigate.data_contracts.images import read_image
    from clinigate.models.backend import Case, Photo
    from clinigate.models.bundle import Bundle
    from clinigate.models.predictor import Chain, Predictor

    predictor = Predictor(Bundle.open(folder / "papillae"))
    config, upstream, networks = (
        predictor.bundle.spec.config,
        predictor.upstream,
        predictor.networks,
    )
    if photo == "mosaic":
        config, upstream = config | {"scale": {"factor": 1}}, None
    loaded = time.perf_counter()
    case = Case(photo, (Photo(photo, read_image(folder / f"{photo}.jpg"), photo),))
    chain = Chain("segmentation", config, upstream)
    (found,) = chain.run(networks, [case], predictor.bundle.spec.threshold)
    assert found.instances.any(), "with nothing to count, the timing is flattered"
    end, peak = time.perf_counter(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    gigabytes = peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    times = f"{end - start:.1f} | {end - loaded:.1f} | {time.process_time():.1f}"
    print(f"{found.instances.max()} | {times} | {gigabytes:.2f} |")


def main(folder: Path) -> None:
    def child(step: str) -> str:
        command = [sys.executable, __file__, str(folder), step]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()

    child("prepare")
    print("| 18-megapixel photo | Objects | Seconds | After loading | CPU seconds | Peak GB |")
    print("|---|--:|--:|--:|--:|--:|")
    print(f"| One tongue: find it, then count inside it | {child('tongue')}")
    print(f"| Worst case: no region, every pixel at full size | {child('mosaic')}")


if __name__ == "__main__":
    match sys.argv[1:]:
        case [folder, "prepare"]:
            prepare(Path(folder))
        case [folder, photo]:
            count(Path(folder), photo)
        case _:
            with tempfile.TemporaryDirectory() as scratch:
                main(Path(scratch))
