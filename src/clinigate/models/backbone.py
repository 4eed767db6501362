"""timm networks: made with a clear error, and as a backbone for mmsegmentation and mmdetection."""

from typing import Any

import timm
from mmengine.registry import MODELS
from torch import Tensor, nn

from clinigate.errors import InputError, ServiceError


def timm_model(name: str, *, pretrained: bool, **options: Any) -> Any:
    """`timm.create_model`. Weights that cannot be had are an error, never a random start."""
    if ":" not in name and not timm.is_model(name):  # `hf-hub:` and `local-dir:` name a source
        raise InputError(f"timm has no model called {name!r}. See `timm.list_models()`.")
    try:
        return timm.create_model(name, pretrained=pretrained, **options)
    except Exception as error:  # the hub's client raises many unrelated types
        if not pretrained:
            raise
        raise ServiceError(
            f"The pretrained weights {name!r} could not be loaded ({error}). Check the name and "
            "the connection to the Hugging Face hub, name a copy as `local-dir:FOLDER`, or set "
            "`pretrained: false` under `hyper` to start from random weights."
        ) from error


@MODELS.register_module()
class TimmBackbone(nn.Module):
    """A timm model's feature maps, channels first. Its weights are random until `load_pretrained`.

    It is in mmengine's root registry, so the recipes of every library can name it.
    """

    def __init__(self, model_name: str, **options: Any) -> None:
        super().__init__()
        self.model_name = model_name
        self.options = {"features_only": True, **options}
        self.encoder = timm_model(model_name, pretrained=False, **self.options)
        self.channels_last = getattr(self.encoder, "output_fmt", "NCHW") == "NHWC"

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        maps = self.encoder(images)
        return tuple(m.permute(0, 3, 1, 2) if self.channels_last else m for m in maps)


def load_pretrained(network: nn.Module) -> None:
    """Give each `TimmBackbone` in `network` its pretrained weights."""
    for backbone in [m for m in network.modules() if isinstance(m, TimmBackbone)]:
        backbone.encoder = timm_model(backbone.model_name, pretrained=True, **backbone.options)
