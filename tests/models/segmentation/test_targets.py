import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage

from clinigate.models.segmentation.network import WeightedIoULoss
from clinigate.models.segmentation.targets import HEAVY, IGNORED, between_objects, cores


def test_loss_equals_the_value_worked_by_hand():
    # Σyŷ = 0.9 + 0.6, Σy = 2, Σwŷ = 0.9 + 0.6 + 0.2 + 10 × 0.3; the last pixel is ignored.
    expected = 1 - 1.5 / (2 + 4.7 - 1.5)
    logits = torch.tensor([0.9, 0.6, 0.2, 0.3, 0.8]).logit().reshape(1, 1, 1, 5)
    labels = torch.tensor([[[1, 1, 0, HEAVY, IGNORED]]])
    softmax_logits = torch.cat([torch.zeros_like(logits), logits], dim=1)
    for head_output in (logits, softmax_logits):
        assert WeightedIoULoss(10)(head_output, labels).item() == pytest.approx(expected, abs=1e-5)


def test_a_perfect_prediction_costs_nothing_whatever_the_weights():
    labels = torch.tensor([[[1, HEAVY, 2, 0]]])
    logits = 50.0 * torch.eye(3)[[1, 0, 2, 0]].T.reshape(1, 3, 1, 4)
    assert WeightedIoULoss(10)(logits, labels).item() == pytest.approx(0, abs=1e-6)


@given(arrays(np.int32, (14, 17), elements=st.integers(0, 4), fill=st.just(0)), st.integers(1, 15))
def test_weight_map_agrees_with_measuring_every_distance(numbers, reach):
    pixels = np.indices(numbers.shape).reshape(2, -1).T
    near = np.zeros(numbers.size)
    for number in np.unique(numbers[numbers > 0]):
        squares = np.square(pixels[:, None] - np.argwhere(numbers == number)).sum(axis=2)
        near += squares.min(axis=1) <= reach**2
    assert np.array_equal(between_objects(numbers, reach).ravel(), near >= 2)


def test_touching_objects_have_separate_cores_and_a_speck_has_one(discs):
    numbers = discs((20, 30, 9, 1), (34, 30, 9, 2), (70, 10, 0, 3), dtype=np.int32)
    parts, count = ndimage.label(cores(numbers), np.ones((3, 3)))
    assert count == 3
    assert sorted(set(numbers[parts == n]) for n in (1, 2, 3)) == [{3}, {1}, {2}]
