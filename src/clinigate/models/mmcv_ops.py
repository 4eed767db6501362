"""A stand-in for mmcv's compiled operators. Import it before mmdet or mmseg.

Neither library imports without `mmcv._ext`, which does not build against current torch. The
operators that common detectors need are served by torchvision; any other is a clear error when
it is called. Where the compiled module is installed, it is left alone.
"""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any, NoReturn

import torch
import torchvision
from torch import Tensor

from clinigate.errors import InputError

_NAME = "mmcv._ext"
_AVERAGE_POOLING = 1


class _Operators(ModuleType):
    """The signatures are those of mmcv's C++ bindings, which write into their last tensor."""

    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        if name.startswith("__"):
            raise AttributeError(name)
        return lambda *_args, **_kwargs: _refuse(name)

    def nms(self, boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
        boxes = boxes.float() + boxes.new_tensor([0, 0, offset, offset])
        return torchvision.ops.nms(boxes, scores.float(), iou_threshold)

    def roi_align_forward(
        self, features: Tensor, rois: Tensor, output: Tensor, *_argmax: Tensor, **options: Any
    ) -> None:
        if options["pool_mode"] != _AVERAGE_POOLING:
            _refuse("RoIAlign with max pooling")
        pooled = torchvision.ops.roi_align(
            features.float(),
            rois.float(),
            output.shape[2:],
            options["spatial_scale"],
            options["sampling_ratio"],
            options["aligned"],
        )
        output.copy_(pooled)

    def roi_align_backward(
        self, gradient: Tensor, rois: Tensor, _y: Tensor, _x: Tensor, output: Tensor, **options: Any
    ) -> None:
        spread = torch.ops.torchvision._roi_align_backward(
            gradient.float(),
            rois.float(),
            options["spatial_scale"],
            *gradient.shape[2:],
            *output.shape,
            options["sampling_ratio"],
            options["aligned"],
        )
        output.copy_(spread)

    def sigmoid_focal_loss_forward(
        self, logits: Tensor, labels: Tensor, weight: Tensor, output: Tensor, **options: float
    ) -> None:
        if weight.numel():
            _refuse("sigmoid_focal_loss with class weights")
        # The label after the last class is the background.
        targets = labels[:, None] == torch.arange(logits.shape[1], device=labels.device)
        output.copy_(torchvision.ops.sigmoid_focal_loss(logits, targets.to(logits), **options))

    def sigmoid_focal_loss_backward(
        self, logits: Tensor, labels: Tensor, weight: Tensor, output: Tensor, **options: float
    ) -> None:
        with torch.enable_grad():
            logits, losses = logits.detach().requires_grad_(), torch.empty_like(output)
            self.sigmoid_focal_loss_forward(logits, labels, weight, losses, **options)
            (gradient,) = torch.autograd.grad(losses.sum(), logits)
        output.copy_(gradient)


def _refuse(operator: str) -> NoReturn:
    raise InputError(
        f"The recipe needs mmcv's compiled operator {operator}, which is not installed. "
        "Choose a network without it, or install mmcv with its operators."
    )


if find_spec(_NAME) is None:
    sys.modules[_NAME] = _Operators(_NAME)
    sys.modules[_NAME].__spec__ = ModuleSpec(_NAME, loader=None)
