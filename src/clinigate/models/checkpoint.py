"""Start a network from a checkpoint that the user supplies, without running any code in it."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from clinigate.errors import InputError


def load_checkpoint(network: nn.Module, path: Path) -> None:
    """Load the whole backbone, and every other layer whose name and shape fit.

    Layers that depend on the number of classes or anchors keep their random weights.
    """
    saved = {_common_name(name): value for name, value in _read(path).items()}
    fitting, missing = {}, []
    for name, own in network.state_dict().items():
        value = saved.get(_common_name(name))
        if isinstance(value, Tensor) and value.shape == own.shape:
            fitting[name] = value
        elif name.startswith("backbone.") and not name.endswith("num_batches_tracked"):
            missing.append(_common_name(name))
    if missing:
        raise InputError(
            f"`load_from` names {path}, which lacks {len(missing)} of the backbone's tensors, such "
            f"as {missing[0]}, or has them in another shape. Give a network with that backbone."
        )
    network.load_state_dict(fitting, strict=False)


def _common_name(name: str) -> str:
    """mmdet's ResNet and timm's name their layers alike, but `TimmBackbone` adds a level."""
    return name.replace("backbone.encoder.", "backbone.", 1)


def _read(path: Path) -> dict[str, Tensor]:
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        saved = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged pickle raises many unrelated types
        raise InputError(
            f"`load_from` names {path}, which cannot be read as plain weights. A file that holds "
            "other Python objects is refused, since loading it could run code. If you trust it, "
            "save its `state_dict` as .safetensors."
        ) from error
    return saved.get("state_dict", saved) if isinstance(saved, dict) else {}
