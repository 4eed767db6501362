"""timm networks: made with a clear error, and as a backbone for mmsegmentation and mmdetection."""

import os
from collections.abc import Sequence
from pathlib import Path
from pickle import UnpicklingError
from typing import Any
from unittest.mock import patch

import timm
from mmengine.registry import MODELS
from torch import Tensor, nn

from clinigate.errors import InputError, ServiceError
from clinigate.models.backend import Config
from clinigate.models.checkpoint import load_checkpoint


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
    """A timm model's feature maps, channels first. Its weights are random until `start_weights`.

    It is in mmengine's root registry, so the recipes of every library can name it. Parameters
    whose names contain one of `frozen` are not trained. Other keys go to `timm.create_model`.
    """

    def __init__(self, model_name: str, frozen: Sequence[str] = (), **options: Any) -> None:
        super().__init__()
        self.model_name = model_name
        self.options = {"features_only": True, **options}
        self.encoder = timm_model(model_name, pretrained=False, **self.options)
        self.channels_last = getattr(self.encoder, "output_fmt", "NCHW") == "NHWC"
        for name, parameter in self.encoder.named_parameters():
            parameter.requires_grad_(not any(part in name for part in frozen))

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        maps = self.encoder(images)
        return tuple(m.permute(0, 3, 1, 2) if self.channels_last else m for m in maps)


def start_weights(network: Any, config: Config) -> None:
    """Give a built network its starting weights: `load_from`, else pretrained ones, else random."""
    pretrained = config["pretrained"] and not config["load_from"]
    backbones = [module for module in network.modules() if isinstance(module, TimmBackbone)]
    named = [module for module in network.modules() if _checkpoint_of(module)]
    if pretrained and not backbones and not named:
        raise InputError(
            "The recipe's backbone names no pretrained weights. Use `TimmBackbone`, give "
            "`load_from`, or set `pretrained = False` to start from random weights."
        )
    for module in [] if pretrained else named:
        module.init_cfg = module.pretrained = None
    _init_weights(network, [_checkpoint_of(module) for module in named])

    if config["load_from"]:
        load_checkpoint(network, Path(config["load_from"]))
        return
    for backbone in backbones:
        if pretrained:
            source = timm_model(backbone.model_name, pretrained=True, **backbone.options)
            backbone.encoder.load_state_dict(source.state_dict())
        else:
            backbone.requires_grad_(True)  # random weights are not worth keeping frozen


def _checkpoint_of(module: nn.Module) -> str | None:
    """The checkpoint that one of OpenMMLab's own modules would download."""
    start = getattr(module, "init_cfg", None)
    return start.get("checkpoint") if isinstance(start, dict) else None


def _init_weights(network: Any, checkpoints: list[str | None]) -> None:
    # Without this, mmengine unpickles whatever a checkpoint holds when the safe reader refuses it.
    with patch.dict(os.environ, TORCH_FORCE_WEIGHTS_ONLY_LOAD="1"):
        try:
            network.init_weights()
        except (OSError, UnpicklingError) as error:
            raise ServiceError(
                f"The pretrained weights {checkpoints} could not be loaded as plain weights "
                f"({error}). `TimmBackbone` offers the same networks from the Hugging Face hub."
            ) from error
