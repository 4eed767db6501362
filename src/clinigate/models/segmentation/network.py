"""Building a recipe's network, and the parts that mmsegmentation lacks."""

import warnings
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import torch
from mmcv.cnn import ConvModule
from mmengine.config import ConfigDict
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional

import clinigate.models.backbone  # noqa: F401
from clinigate.errors import InputError
from clinigate.models.backend import Config
from clinigate.models.segmentation.targets import HEAVY


def build(config: Config) -> nn.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # mmsegmentation's advice on two-class heads
        try:
            return MODELS.build(ConfigDict(deepcopy(config["model"])))
        except (KeyError, TypeError, AssertionError) as error:
            raise InputError(f"The recipe's model cannot be built: {error}") from error


def feature_channels(backbone: Config) -> list[int]:
    with torch.no_grad():
        maps = build({"model": backbone}).eval()(torch.zeros(1, 3, 64, 64))
    return [features.shape[1] for features in maps]


@MODELS.register_module()
class UNetHead(BaseDecodeHead):
    """Double the size, join the encoder's map of that size, convolve; and so on up.

    `widths` has the channels of each such stage, the finest first. `upscale` predicts that many
    pixels each way from each position, for an encoder whose finest map is smaller than the image.
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        widths: Sequence[int],
        convs: int = 1,
        upscale: int = 1,
        dropout_ratio: float = 0,
        **head: Any,
    ) -> None:
        super().__init__(
            list(in_channels),
            widths[0],
            in_index=list(range(len(in_channels))),
            input_transform="multiple_select",
            dropout_ratio=0,
            **head,
        )
        self.stages = nn.ModuleList()
        below = [*widths[1:], in_channels[-1]]
        for skip, lower, width in zip(in_channels[:-1], below, widths, strict=True):
            sources = [skip + lower] + [width] * (convs - 1)
            layers = [ConvModule(n, width, 3, padding=1, norm_cfg=self.norm_cfg) for n in sources]
            self.stages.append(nn.Sequential(nn.Dropout(dropout_ratio), *layers))
        self.conv_seg = nn.Conv2d(widths[0], self.out_channels * upscale**2, 1)
        self.upscale = upscale

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        *skips, features = inputs
        for skip, stage in zip(skips[::-1], self.stages[::-1], strict=True):
            larger = functional.interpolate(features, size=skip.shape[2:], mode="bilinear")
            features = stage(torch.cat([skip, larger], dim=1))
        return functional.pixel_shuffle(self.conv_seg(features), self.upscale)

    def loss_by_feat(self, logits: Tensor, samples: Any) -> dict[str, Tensor]:
        """As in the base class, less the pixel accuracy, which is a twentieth of a step."""
        labels, losses = self._stack_batch_gt(samples), self.loss_decode
        logits = functional.interpolate(
            logits, labels.shape[2:], mode="bilinear", align_corners=self.align_corners
        )
        weight = self.sampler and self.sampler.sample(logits, labels)
        each = losses if isinstance(losses, nn.ModuleList) else [losses]
        options = {"weight": weight, "ignore_index": self.ignore_index}
        return {"loss": torch.stack([loss(logits, labels[:, 0], **options) for loss in each]).sum()}


def class_probabilities(logits: Tensor) -> Tensor:
    """For every class but the background, from a softmax head or a single sigmoid channel."""
    logits = logits.float().contiguous()
    return logits.sigmoid() if logits.shape[1] == 1 else logits.softmax(dim=1)[:, 1:]


@MODELS.register_module()
class WeightedIoULoss(nn.Module):
    """1 − Σyŷ / (Σy + Σwŷ − Σyŷ), summed over the batch and averaged over the classes.

    w is `heavy_weight` on heavy background and 1 elsewhere, so a perfect prediction costs nothing.
    """

    loss_name = "loss_iou"

    def __init__(self, heavy_weight: float = 1, loss_weight: float = 1) -> None:
        super().__init__()
        self.heavy_weight, self.loss_weight = heavy_weight, loss_weight

    def forward(self, logits: Tensor, labels: Tensor, ignore_index: int = 255, **_: Any) -> Tensor:
        predicted, labels = class_probabilities(logits), labels[:, None]
        classes = torch.arange(1, predicted.shape[1] + 1, device=labels.device)
        true = labels == classes[:, None, None]
        weights = torch.where(labels == HEAVY, self.heavy_weight, 1.0) * (labels != ignore_index)
        both = (predicted * true).sum((0, 2, 3))
        either = true.sum((0, 2, 3)) + (predicted * weights).sum((0, 2, 3)) - both
        return self.loss_weight * (1 - (both + 1e-6) / (either + 1e-6)).mean()
