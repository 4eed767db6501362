"""The operators are called through mmcv's own wrappers, as mmdet calls them."""

import math

import pytest
import torch

import clinigate.models.mmcv_ops  # noqa: F401
from clinigate.errors import InputError

# isort: split
from mmcv import ops


@pytest.mark.parametrize(
    ("threshold", "offset", "kept"),
    [(0.3, 0, [1, 2]), (0.35, 0, [1, 2, 0]), (0.35, 1, [1, 2]), (0.4, 1, [1, 2, 0])],
)
def test_nms_drops_the_weaker_of_two_boxes_that_overlap_too_much(threshold, offset, kept):
    # The first two have IoU 50/150, or 66/176 when a box includes its last pixel.
    boxes = torch.tensor([[0.0, 0, 10, 10], [5, 0, 15, 10], [50, 50, 60, 60]])
    _, indices = ops.nms(boxes, torch.tensor([0.5, 0.9, 0.7]), threshold, offset)
    assert indices.tolist() == kept


def test_roi_align_averages_each_bin_and_shares_out_its_gradient():
    features = torch.arange(24.0).reshape(1, 1, 4, 6).requires_grad_()
    pooled = ops.RoIAlign((1, 2))(features, torch.tensor([[0.0, 0, 0, 4, 2]]))
    pooled.backward(torch.tensor([[[[4.0, 8.0]]]]))
    assert pooled.flatten().tolist() == [(0 + 1 + 6 + 7) / 4, (2 + 3 + 8 + 9) / 4]
    assert features.grad[0, 0].tolist() == [[1, 1, 2, 2, 0, 0]] * 2 + [[0] * 6] * 2


def test_focal_loss_and_its_gradient_follow_the_formula():
    # At p = 1/2 and gamma = 2 the loss is a ln(2) / 4 and its slope a (2 ln(2) + 1) / 8 in size,
    # where a is alpha for the true class and 1 - alpha for any other.
    logits = torch.zeros(2, 2, requires_grad=True)
    losses = ops.sigmoid_focal_loss(logits, torch.tensor([0, 2]), 2.0, 0.25, None, "none")
    losses.sum().backward()
    signed = torch.tensor([[-0.25, 0.75], [0.75, 0.75]])
    torch.testing.assert_close(losses, signed.abs() * math.log(2) / 4)
    torch.testing.assert_close(logits.grad, signed * (2 * math.log(2) + 1) / 8)


def test_any_other_operator_is_refused_by_name():
    with pytest.raises(InputError, match="softnms"):
        ops.soft_nms(torch.tensor([[0.0, 0, 1, 1]]), torch.tensor([1.0]))
