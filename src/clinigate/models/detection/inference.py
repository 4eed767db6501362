"""Run detectors on photos. Each photo goes through alone, so no other can change its result."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
from mmdet.structures import DetDataSample
from torch import nn
from torch.nn import functional

from clinigate.data_contracts.manifest import Objects
from clinigate.data_contracts.masks import encode_rle
from clinigate.errors import InputError
from clinigate.evaluation.predictions import Prediction
from clinigate.models.backend import Case, Config, Photo
from clinigate.models.detection.fusion import Found, fuse
from clinigate.models.detection.sizing import gives_masks
from clinigate.models.detection.view import View, ViewSettings
from clinigate.models.device import mixed_precision


def predict(
    config: Config, networks: Sequence[nn.Module], cases: Sequence[Case], threshold: float
) -> list[Prediction]:
    """Every object down to the recipe's `score_thr`: the caller applies the threshold."""
    settings, masks = ViewSettings(**config["view"]), gives_masks(config)
    predictions = []
    for case in cases:
        view = View.of(case.photos[0], settings)
        with mixed_precision(enabled=config["bf16"]):
            members = [_detect(network, view, masks) for network in networks]
        predictions.append(Prediction(case.id, objects=_in_photo(fuse(members), view, masks)))
    return predictions


@torch.inference_mode()
def attention_map(config: Config, networks: Sequence[Any], photo: Photo) -> np.ndarray:
    """Where the networks look: (height, width) values from 0 to 1, at the photo's size.

    A value is the first stage's score for an object at that place. In Faster R-CNN that stage is
    the proposal network, which Ren et al. (2015) describe as its attention.
    """
    view = View.of(photo, ViewSettings(**config["view"]))
    height, width = view.pixels.shape[:2]
    maps = []
    for network in networks:
        head = getattr(network, "rpn_head", None) or getattr(network, "bbox_head", None)
        if head is None:
            raise InputError("An attention map needs a detector of boxes.")
        inputs = _batch(network, view)["inputs"]
        levels = [
            functional.interpolate(logits.amax(1, keepdim=True), inputs.shape[2:], mode="bilinear")
            for logits in head(network.extract_feat(inputs))[0]
        ]
        maps.append(torch.cat(levels).amax(dim=(0, 1)).sigmoid()[:height, :width].cpu().numpy())
    attention = view.map_to_photo(np.mean(maps, axis=0))
    return attention if view.region is None else attention * view.region


def _batch(network: Any, view: View) -> dict[str, Any]:
    shape = view.pixels.shape[:2]
    sample = DetDataSample(
        metainfo={"img_shape": shape, "ori_shape": shape, "scale_factor": (1, 1)}
    )
    image = torch.from_numpy(view.pixels).permute(2, 0, 1)
    return network.data_preprocessor({"inputs": [image], "data_samples": [sample]})


def _detect(network: nn.Module, view: View, masks: bool) -> Found:
    found = network(**_batch(network, view), mode="predict")[0].pred_instances
    labels, scores = found.labels.long().cpu().numpy(), found.scores.float().cpu().numpy()
    if not masks:
        return Found(found.bboxes.cpu().numpy(), labels, scores, np.empty((len(found), 0, 0)))
    outlines = found.masks.to(torch.uint8).cpu().numpy()
    return Found(_boxes_around(outlines), labels, scores, outlines)


def _in_photo(found: Found, view: View, masks: bool) -> Objects:
    boxes, encoded = view.boxes_to_photo(found.boxes), []
    for number, outline in enumerate(found.masks if masks else ()):
        mask = (view.map_to_photo((outline * 255).astype(np.uint8)) > 127).view(np.uint8)
        boxes[number] = _boxes_around([mask])[0]
        encoded.append(encode_rle(mask))
    order = np.argsort(-found.scores, kind="stable")
    kept = order[(view.covers(boxes) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1))[order]]
    return Objects(
        boxes=boxes[kept],
        labels=found.labels[kept],
        scores=found.scores[kept].astype(float),
        masks=[encoded[number] for number in kept] if masks else None,
    )


def _boxes_around(masks: "Sequence[np.ndarray] | np.ndarray") -> np.ndarray:
    boxes = np.array([cv2.boundingRect(mask) for mask in masks], np.float32).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    return boxes
