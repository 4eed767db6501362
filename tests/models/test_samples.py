import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mmengine.runner import set_random_seed

from clinigate.errors import InputError
from clinigate.models.pixels import RandomCamera
from clinigate.models.samples import PipelineDataset, SampleStore


def sample(number):
    noise = np.random.default_rng(number).integers(0, 255, (40, 60, 3), np.uint8)
    return {"img": cv2.blur(noise, (7, 7)), "labels": noise[..., 0], "boxes": np.zeros((0, 4))}


def test_samples_beyond_the_limit_leave_memory_and_come_back():
    store = SampleStore(map(sample, range(6)), limit=20_000)
    assert sum(isinstance(item, dict) for item in store.items) == 2
    for number in (5, 0, 3, 2):
        kept, given = store[number], sample(number)
        assert np.array_equal(kept["labels"], given["labels"])
        assert kept["boxes"].shape == (0, 4)
        assert np.abs(kept["img"].astype(int) - given["img"]).mean() < 1.5


def test_a_crop_does_not_keep_its_photo_in_memory():
    photo = np.zeros((100, 100, 3), np.uint8)
    assert SampleStore([{"img": photo[:10]}])[0]["img"].base is None


def test_an_unknown_transform_is_named():
    with pytest.raises(InputError, match="RandomWobble"):
        PipelineDataset([sample(0)], [{"type": "RandomWobble"}], dict)


@given(st.integers(0, 1000))
def test_another_camera_changes_a_copy_and_keeps_the_scene(seed):
    scene = np.full((32, 48, 3), 60, np.uint8)
    scene[8:24, 16:32] = 180
    before, changed = scene.copy(), []
    for _ in range(2):
        set_random_seed(seed)
        changed.append(RandomCamera(prob=1)({"img": scene})["img"])
    assert np.array_equal(scene, before)
    assert np.array_equal(*changed)
    assert not np.array_equal(changed[0], scene)
    assert np.corrcoef(changed[0].mean(axis=2).ravel(), scene[..., 0].ravel())[0, 1] > 0.8
