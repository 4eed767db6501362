"""An anchor-free head that learns in a few hundred steps, and has no cap on objects.

It marks each object's centre on one heat map, as CenterNet does. Like TTFNet (Liu et al. 2020), it
learns the box from every cell near the centre. Its targets take no loop over objects.
"""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from mmdet.models.losses import GIoULoss
from mmdet.registry import MODELS
from mmengine.model import bias_init_with_prob, normal_init
from mmengine.structures import InstanceData
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import batched_nms

_SPREAD = 0.12  # of the Gaussian around a centre, as a share of the box's side
_LEAST_SPREAD = 0.5  # in cells
_LEAST_HEAT = 0.1  # of a cell that learns a box
_USUAL_SIDE = 4  # in cells: the box that an untrained head gives
_BOX_LOSS_WEIGHT = 4.0


@MODELS.register_module()
class CentreHead(BaseDenseHead):
    """Merges the backbone's maps from coarse to fine, and predicts at the finest one's `stride`."""

    def __init__(
        self,
        num_classes: int,
        in_channels: Sequence[int],
        channels: int,
        stride: int,
        test_cfg: Any,
        train_cfg: None = None,
    ) -> None:
        super().__init__()
        self.stride, self.test_cfg = stride, test_cfg
        self.laterals = nn.ModuleList(_block(width, channels, 1) for width in in_channels)
        self.merges = nn.ModuleList(_block(channels, channels, 3) for _ in in_channels[1:])
        self.tower = _block(channels, channels, 3)
        self.centres = nn.Conv2d(channels, num_classes, 1)
        self.shapes = nn.Conv2d(channels, 4, 1)
        self.box_loss = GIoULoss(reduction="sum", loss_weight=_BOX_LOSS_WEIGHT)

    def init_weights(self) -> None:
        normal_init(self.centres, std=0.01, bias=bias_init_with_prob(0.02))
        normal_init(self.shapes, std=0.01)

    def forward(self, maps: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        *finer, merged = (lateral(one) for lateral, one in zip(self.laterals, maps, strict=True))
        for merge, one in zip(self.merges, reversed(finer), strict=True):
            merged = merge(one + functional.interpolate(merged, one.shape[2:]))
        features = self.tower(merged)
        return [self.centres(features)], [self.shapes(features)]

    def loss_by_feat(
        self, logits: list[Tensor], shapes: list[Tensor], truths: list[InstanceData], *_: Any
    ) -> dict[str, Tensor]:
        each = [
            centre_targets(t.bboxes / self.stride, t.labels, logits[0].shape[1:]) for t in truths
        ]
        heat, boxes, weights = (torch.stack(parts) for parts in zip(*each, strict=True))
        near = weights > 0
        box_loss = self.box_loss(_boxes(shapes[0])[near], boxes[near], weights[near])
        count = max(1, sum(len(truth) for truth in truths))
        return {"loss_centre": _focal_loss(logits[0], heat) / count, "loss_box": box_loss / count}

    def predict_by_feat(
        self, logits: list[Tensor], shapes: list[Tensor], batch_img_metas: list[Any], rescale: bool
    ) -> list[InstanceData]:
        """A box for each peak of the heat map."""
        results = []
        images = zip(logits[0].sigmoid(), _boxes(shapes[0]), batch_img_metas, strict=True)
        for heat, all_boxes, meta in images:
            peaks = heat == functional.max_pool2d(heat, 3, stride=1, padding=1)
            labels, rows, columns = torch.where(peaks & (heat > self.test_cfg["score_thr"]))
            boxes, scores = all_boxes[rows, columns] * self.stride, heat[labels, rows, columns]
            if rescale:
                boxes /= boxes.new_tensor(meta["scale_factor"]).repeat(2)
            kept = batched_nms(boxes, scores, labels, self.test_cfg["iou_threshold"])
            results.append(InstanceData(bboxes=boxes, scores=scores, labels=labels)[kept])
        return results


def centre_targets(
    boxes: Tensor, labels: Tensor, shape: Sequence[int]
) -> tuple[Tensor, Tensor, Tensor]:
    """For boxes measured in cells: the heat map, and each cell's box and that box's weight.

    The heat is 1 in the cell that holds a centre. An object's weights sum to 1, whatever its size.
    """
    heat = boxes.new_zeros(tuple(shape))
    if not len(boxes):
        return heat, boxes.new_zeros(*shape[1:], 4), heat[0]
    down, across = _bells(boxes[:, 1::2], shape[1]), _bells(boxes[:, ::2], shape[2])
    bells = down[:, :, None] * across[:, None, :]
    heat.scatter_reduce_(0, labels[:, None, None].expand_as(bells), bells, "amax")
    nearness, owners = bells.max(dim=0)
    weights = nearness * (nearness > _LEAST_HEAT)
    totals = boxes.new_zeros(len(boxes)).index_add_(0, owners.flatten(), weights.flatten())
    return heat, boxes[owners], weights / totals[owners].clamp(min=_LEAST_HEAT)


def _bells(spans: Tensor, cells: int) -> Tensor:
    spread = (spans.diff() * _SPREAD).clamp(min=_LEAST_SPREAD)
    middles = torch.arange(cells, device=spans.device) + 0.5
    squares = ((middles - spans.mean(dim=1, keepdim=True)) / spread) ** 2
    # Far tails are cut off, since denormal numbers slow a CPU down.
    return torch.exp(-(squares - squares.amin(dim=1, keepdim=True)).clamp(max=40) / 2)


def _boxes(shapes: Tensor) -> Tensor:
    """(batch, 4, rows, columns) of shifts and log sizes to (batch, rows, columns, 4) corners."""
    shifts, log_sizes = shapes.permute(0, 2, 3, 1).split(2, dim=-1)
    axes = [torch.arange(cells, device=shapes.device) + 0.5 for cells in shapes.shape[:1:-1]]
    centres = torch.stack(torch.meshgrid(*axes, indexing="xy"), dim=-1) + shifts
    halves = log_sizes.clamp(max=8).exp() * (_USUAL_SIDE / 2)
    return torch.cat([centres - halves, centres + halves], dim=-1)


def _focal_loss(logits: Tensor, heat: Tensor) -> Tensor:
    """CornerNet's focal loss (Law and Deng 2018, equation 1), from logits to stay finite."""
    scores = logits.sigmoid()
    at_centres = (1 - scores) ** 2 * functional.logsigmoid(logits)
    elsewhere = ((1 - heat) ** 2 * scores) ** 2 * functional.logsigmoid(-logits)
    return -torch.where(heat == 1, at_centres, elsewhere).sum()


def _block(in_channels: int, channels: int, kernel: int) -> nn.Module:
    convolution = nn.Conv2d(in_channels, channels, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(channels), nn.ReLU(inplace=True))
