"""Images in, feature maps out: any timm model, and torchvision's AlexNet and GoogLeNet."""

import math
from collections.abc import Sequence

import torch
import torchvision
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torch.nn import functional

from clinigate.errors import InputError, ServiceError
from clinigate.models.backbone import TimmBackbone, timm_model
from clinigate.models.classification.design import Architecture, Taps
from clinigate.models.device import device, has_fast_bf16

# Channels, and the mean and deviation of the pixels that the ImageNet weights expect.
_TORCHVISION = {
    "alexnet": (256, IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD),
    "googlenet": (1024, (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)),
}


def find_taps(model: Architecture) -> Taps:
    """The last stages of a pyramid, or evenly spaced blocks of a transformer."""
    if model.encoder in _TORCHVISION:
        taps = Taps(options={}, channels=_TORCHVISION[model.encoder][0], isotropic=False)
    else:
        taps = _timm_taps(model)
    try:
        with torch.no_grad():
            Encoder(model.encoder, taps).eval()(torch.zeros(1, 3, model.size, model.size))
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"{model.encoder} cannot take a size of {model.size}: {error}") from error
    return taps


def _timm_taps(model: Architecture) -> Taps:
    try:
        body = TimmBackbone(model.encoder).encoder
    except RuntimeError as error:
        raise InputError(f"{model.encoder} cannot be an encoder: {error}") from error
    stages = body.feature_info.info
    isotropic = len({stage["reduction"] for stage in stages}) == 1
    stride = max(1, len(stages) // model.stages) if isotropic else 1
    indices = sorted(range(len(stages))[::-stride][: model.stages])
    size = {"img_size": model.size} if body.pretrained_cfg.get("fixed_input_size") else {}
    return Taps(
        options={"out_indices": indices, **size},
        channels=sum(stages[index]["num_chs"] for index in indices),
        isotropic=isotropic,
    )


class Encoder(nn.Module):
    """Takes RGB from 0 to 255. Its weights are random until `load_pretrained`."""

    def __init__(self, name: str, taps: Taps) -> None:
        super().__init__()
        self.name, self.isotropic = name, taps.isotropic
        self.body: nn.Module
        if name in _TORCHVISION:
            self.body = _torchvision_body(name, weights=None)
            _, mean, std = _TORCHVISION[name]
        else:
            self.body = TimmBackbone(name, **taps.options)
            mean, std = (self.body.encoder.pretrained_cfg[key] for key in ("mean", "std"))
        if device().type == "cpu" and has_fast_bf16():
            # There, plain matrix products are quicker than the fused attention kernel.
            for module in self.body.modules():
                if hasattr(module, "fused_attn"):
                    vars(module)["fused_attn"] = False
        self.mean = nn.Buffer(255 * torch.tensor(mean).view(3, 1, 1))
        self.std = nn.Buffer(255 * torch.tensor(std).view(3, 1, 1))

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = self.body((images - self.mean) / self.std)
        if self.isotropic:  # a few tokens of huge norm would swamp the average
            return [
                functional.layer_norm(m.movedim(1, -1), m.shape[1:2]).movedim(-1, 1) for m in maps
            ]
        return [maps] if isinstance(maps, Tensor) else list(maps)

    def load_pretrained(self) -> None:
        if isinstance(self.body, TimmBackbone):
            source = timm_model(self.name, pretrained=True, **self.body.options)
            self.body.encoder.load_state_dict(source.state_dict())
            return
        try:
            self.body = _torchvision_body(self.name, weights="IMAGENET1K_V1")
        except OSError as error:
            raise ServiceError(
                f"torchvision's ImageNet weights for {self.name} could not be downloaded ({error})."
                " Put them in $TORCH_HOME/hub/checkpoints, or set `hyper: {pretrained: false}`."
            ) from error

    def freeze(self, trainable: float, frozen: Sequence[str]) -> None:
        """Leave only the last share of the weight matrices, and what follows them, to train."""
        parameters = list(self.parameters())
        matrices = [i for i, parameter in enumerate(parameters) if parameter.ndim > 1]
        count = math.floor(trainable * len(matrices))
        for parameter in parameters[: matrices[-count] if count else None]:
            parameter.requires_grad_(False)
        for name, parameter in self.named_parameters():
            if any(part in name for part in frozen):
                parameter.requires_grad_(False)


def _torchvision_body(name: str, weights: str | None) -> nn.Module:
    if name == "alexnet":
        return torchvision.models.alexnet(weights=weights).features
    model = torchvision.models.googlenet(weights=weights, init_weights=False)
    layers = (layer for key, layer in model.named_children() if not key.startswith("aux"))
    return nn.Sequential(*list(layers)[:-3])  # without pooling, dropout and the ImageNet head
