"""Build an mmdet detector, and the data that it trains on."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from mmdet.models import BBoxHead
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from mmdet.models.dense_heads.base_mask_head import BaseMaskHead
from mmdet.registry import MODELS
from mmdet.structures.bbox import HorizontalBoxes
from mmdet.structures.mask import BitmapMasks
from mmengine.config import ConfigDict
from mmengine.dataset import pseudo_collate
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

import clinigate.models.detection.augment
import clinigate.models.detection.head  # noqa: F401
from clinigate.data_contracts.masks import decode_rle
from clinigate.errors import InputError
from clinigate.models.backbone import start_weights
from clinigate.models.backend import Config, Setup, TrainingData
from clinigate.models.detection.sizing import gives_masks
from clinigate.models.detection.view import View, ViewSettings
from clinigate.models.samples import PipelineDataset, Sample


def build(config: Config) -> nn.Module:
    try:
        network = MODELS.build(ConfigDict(config["model"]))
    except (KeyError, TypeError, AssertionError) as error:
        raise InputError(f"The recipe's model cannot be built: {error}") from error
    # mmdet gives boxes the type of these modules' outputs, and bfloat16 has only 8 bits: past
    # pixel 256, a corner would be rounded by whole pixels.
    for name, module in network.named_modules():
        if name == "neck" or isinstance(module, BaseDenseHead | BaseMaskHead | BBoxHead):
            module.register_forward_hook(_in_float32)
    return network


def _in_float32(_module: nn.Module, _inputs: Any, outputs: Any) -> Any:
    return tree_map_only(Tensor, Tensor.float, outputs)


def setup(config: Config, data: TrainingData) -> Setup:
    network: Any = build(config)
    start_weights(network, config)
    pipeline = config["train_dataloader"]["dataset"]["pipeline"]
    return Setup(network, PipelineDataset(_samples(config, data), pipeline, _start), pseudo_collate)


def _samples(config: Config, data: TrainingData) -> Iterator[Sample]:
    settings, masks = ViewSettings(**config["view"]), gives_masks(config)
    for photo in (photo for case in data.cases() for photo in case.photos):
        view = View.of(photo, settings)
        objects = data.manifest.objects(photo.id, data.target, masks=masks)
        seen = np.flatnonzero(view.covers(objects.boxes))
        sample = {
            "img": view.pixels,
            "boxes": view.boxes_from_photo(objects.boxes[seen]).astype(np.float32),
            "labels": objects.labels[seen].astype(np.int64),
        }
        if objects.masks is not None:
            outlines = [view.mask_from_photo(decode_rle(objects.masks[i])) for i in seen]
            sample["masks"] = np.array(outlines, np.uint8)
        yield sample


def _start(sample: Sample) -> dict[str, Any]:
    """What mmdet's `LoadImageFromFile` and `LoadAnnotations` would hand on."""
    shape = sample["img"].shape[:2]
    results = {
        "img": sample["img"].copy(),
        "img_shape": shape,
        "ori_shape": shape,
        "gt_bboxes": HorizontalBoxes(sample["boxes"]),
        "gt_bboxes_labels": sample["labels"],
        "gt_ignore_flags": np.zeros(len(sample["labels"]), bool),
    }
    if "masks" in sample:
        results["gt_masks"] = BitmapMasks(sample["masks"], *shape)
    return results
