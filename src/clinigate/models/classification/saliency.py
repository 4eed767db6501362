"""Grad-CAM (Selvaraju et al., ICCV 2017) of a classifier bundle, for each photo of a case."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
import torch
from pytorch_grad_cam import GradCAM
from pytorch_grad_cam.utils.image import show_cam_on_image
from torch import Tensor, nn
from torch.nn import functional

from clinigate.errors import InputError
from clinigate.evaluation.classification import decide
from clinigate.models.backend import Case, Photo
from clinigate.models.bundle import BundleSpec
from clinigate.models.classification import predict
from clinigate.models.classification.design import design_of
from clinigate.models.classification.inputs import case_inputs, choose_photos, window
from clinigate.models.classification.network import Classifier, Stream
from clinigate.models.device import mixed_precision
from clinigate.models.pixels import resize
from clinigate.models.predictor import Predictor

_FINEST_STRIDE = 8


@dataclass(frozen=True)
class Explanation:
    predicted: int  # index into the classes
    heats: dict[str, np.ndarray]  # by photo: from 0 to 1, at full size


def grad_cam(predictor: Predictor, case: Case) -> dict[str, np.ndarray]:
    """The heat map of each photo that the model's answer rests on."""
    spec = classifier_spec(predictor)
    prepared = predictor.prepare(case)
    found = explain(spec, predictor.networks, prepared) if prepared else None
    return found.heats if found else {}


def classifier_spec(predictor: Predictor) -> BundleSpec:
    spec = predictor.bundle.spec
    if spec.task != "classification":
        raise InputError(f"Saliency needs a classifier, and this is a {spec.task} model.")
    return spec


def overlay(pixels: np.ndarray, heat: np.ndarray) -> np.ndarray:
    return show_cam_on_image(pixels / np.float32(255), heat, use_rgb=True, image_weight=0.6)


def explain(spec: BundleSpec, networks: Sequence[nn.Module], case: Case) -> Explanation | None:
    """What speaks for the predicted class, in a case that the upstream model has been through."""
    (answer,) = predict(spec.config, networks, [case], spec.threshold)
    if answer.scores is None:
        return None
    predicted = int(decide(answer.scores[None], spec.threshold)[0])
    design = design_of(spec.config)
    streams = choose_photos(case, design)
    members = cast(Sequence[Classifier], networks)
    inputs = members[0].data_preprocessor(case_inputs(streams, design))
    with torch.no_grad(), mixed_precision(enabled=design.bf16):
        maps = [list(map(_feature_map, member.streams, inputs["images"])) for member in members]
    heats: dict[str, np.ndarray] = {}
    for number, photos in enumerate(streams):
        heads = _Heads(members, maps, inputs["counts"], number)
        with GradCAM(heads, [heads.tap]) as cam:
            found = cam(inputs["images"][number], targets=[lambda x: x[predicted] - x.mean()])
        heats |= {photo.sha256: heat for photo, heat in zip(photos, found, strict=True)}
    used = (photo for photo in case.photos if photo.sha256 in heats)
    return Explanation(
        predicted, {photo.id: _on_photo(heats[photo.sha256], photo) for photo in used}
    )


def _feature_map(stream: Stream, images: Tensor) -> Tensor:
    """All depths that the head sees, as one layer."""
    maps = stream.encoder(images)
    side = max(maps[-1].shape[-1], min(maps[0].shape[-1], images.shape[-1] // _FINEST_STRIDE))
    aligned = [
        functional.interpolate(m.float(), side, mode="area" if m.shape[-1] > side else "bilinear")
        for m in maps
    ]
    return stream.standardise(torch.cat(aligned, dim=1))


class _Heads(nn.Module):
    """An ensemble from its feature maps on, with one stream's maps side by side in `tap`."""

    def __init__(
        self,
        members: Sequence[Classifier],
        maps: list[list[Tensor]],
        counts: list[Tensor],
        stream: int,
    ) -> None:
        super().__init__()
        self.members, self.tap = nn.ModuleList(members), nn.Identity()
        self.maps, self.counts, self.stream = maps, counts, stream

    def forward(self, _images: Tensor) -> Tensor:
        joined = torch.cat([own[self.stream] for own in self.maps], dim=1).requires_grad_()
        parts = self.tap(joined).chunk(len(self.maps), dim=1)
        logits = []
        for module, own, part in zip(self.members, self.maps, parts, strict=True):
            member = cast(Classifier, module)
            maps = [part if number == self.stream else m for number, m in enumerate(own)]
            features = [stream.shrink(m) for stream, m in zip(member.streams, maps, strict=True)]
            logits.append(member.decide(member.pool(features, self.counts))[:, : member.classes])
        return torch.stack(logits).mean(0)


def _on_photo(heat: np.ndarray, photo: Photo) -> np.ndarray:
    whole = np.zeros(photo.pixels.shape[:2], np.float32)
    inside = whole[window(photo)]
    inside[:] = resize(heat, (inside.shape[1], inside.shape[0])).clip(0, 1)
    return whole
