import cv2
import numpy as np
import pytest

from clinigate.data_contracts.check import check
from clinigate.models.backend import TrainingData
from clinigate.models.cases import group_cases, read_cases


@pytest.fixture
def dataset_of(tmp_path, monkeypatch):
    """Save masks, each with a noisy photo of it, and read them back as training data."""
    monkeypatch.setenv("CLINIGATE_CACHE", str(tmp_path / "cache"))

    def make(masks, folder="masks"):
        root, noise = tmp_path / "data", np.random.default_rng(0)
        for name in ("images", folder):
            (root / name).mkdir(parents=True)
        for number, mask in enumerate(masks):
            photo = noise.integers(0, 80, (*mask.shape, 3), np.uint8)
            photo[mask > 0, 2] += 170
            cv2.imwrite(str(root / f"images/{number}.png"), photo)
            cv2.imwrite(str(root / f"{folder}/{number}.png"), mask)
        manifest = check(root).manifest
        (target,) = manifest.annotations

        def cases():
            return read_cases(manifest, group_cases(manifest.table, []))

        return TrainingData(manifest, target, manifest.classes(target), cases)

    return make


@pytest.fixture
def discs():
    """A mask of discs, each given as (x, y, radius, value)."""

    def draw(*circles, shape=(64, 96), dtype=np.uint8):
        mask = np.zeros(shape, dtype)
        for x, y, radius, value in circles:
            cv2.circle(mask, (x, y), radius, value, cv2.FILLED)
        return mask

    return draw
