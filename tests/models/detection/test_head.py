import pytest
import torch

from clinigate.models.detection.head import CentreHead, centre_targets

# isort: split
from mmdet.models.losses import GaussianFocalLoss
from mmengine.structures import InstanceData

BOXES = torch.tensor([[1.2, 2.1, 1.9, 2.6], [6.0, 1.0, 19.0, 10.0]])
HEAD = CentreHead(2, [8], 8, stride=4, test_cfg={"score_thr": 0.05, "iou_threshold": 0.5})


def test_an_object_smaller_than_a_cell_counts_as_much_as_a_large_one():
    heat, boxes, weights = centre_targets(BOXES, torch.tensor([1, 0]), (2, 12, 20))
    assert (heat == 1).nonzero().tolist() == [[0, 5, 12], [1, 2, 1]]
    for box in BOXES:
        assert weights[(boxes == box).all(dim=-1)].sum() == pytest.approx(1)


def test_the_centre_loss_is_mmdets_gaussian_focal_loss_for_each_object():
    labels = torch.tensor([1, 0])
    logits = torch.randn(1, 2, 12, 20, generator=torch.Generator().manual_seed(0))
    truth = InstanceData(bboxes=BOXES * 4, labels=labels)
    losses = HEAD.loss_by_feat([logits], [torch.zeros(1, 4, 12, 20)], [truth])
    heat = centre_targets(BOXES, labels, (2, 12, 20))[0]
    expected = GaussianFocalLoss()(logits.sigmoid(), heat[None], avg_factor=2)
    assert losses["loss_centre"].item() == pytest.approx(expected.item(), rel=1e-4)


def test_a_batch_without_objects_still_teaches_the_background():
    logits = torch.zeros(1, 2, 3, 3, requires_grad=True)
    nothing = InstanceData(bboxes=torch.zeros(0, 4), labels=torch.zeros(0, dtype=torch.long))
    losses = HEAD.loss_by_feat([logits], [torch.zeros(1, 4, 3, 3)], [nothing])
    sum(losses.values()).backward()
    assert losses["loss_box"] == 0
    assert (logits.grad > 0).all()


def test_every_peak_becomes_a_box_however_many():
    logits = torch.full((1, 2, 120, 200), -9.0)
    logits[0, 1, ::4, ::4] = 1
    logits[0, 1, 4, 8] = 2
    metas = [{"scale_factor": (2, 1)}]
    (found,) = HEAD.predict_by_feat([logits], [torch.zeros(1, 4, 120, 200)], metas, rescale=True)
    assert found.labels.tolist() == [1] * 30 * 50
    assert found.bboxes[0].tolist() == [(34 - 8) / 2, 18 - 8, (34 + 8) / 2, 18 + 8]
