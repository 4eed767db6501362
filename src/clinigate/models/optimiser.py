"""A recipe's optimiser, in bfloat16 and with as little copying as it can do with."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mmengine.optim import OptimWrapper, build_optim_wrapper
from torch import Tensor, nn

from clinigate.models.backend import Config
from clinigate.models.device import device, mixed_precision

_FUSED = {"Adam", "AdamW", "SGD"}


class _Wrapper(OptimWrapper):
    """mmengine's AmpOptimWrapper refuses the CPU, and bfloat16 needs none of its loss scaling."""

    bf16 = False

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        with super().optim_context(model), mixed_precision(enabled=self.bf16):
            yield

    def step(self, **options: Any) -> None:
        """The fused kernels copy channels-last tensors in and out, unless they look contiguous."""
        groups = [group for group in self.optimizer.param_groups if group.get("fused")]
        kernels = [
            tensor
            for group in groups
            for weights in group["params"]
            if weights.grad is not None and weights.ndim == 4 and not weights.is_contiguous()
            for tensor in (weights, weights.grad)
        ]
        _permute(kernels, 0, 2, 3, 1)
        super().step(**options)
        _permute(kernels, 0, 3, 1, 2)


def _permute(tensors: list[Tensor], *order: int) -> None:
    for tensor in tensors:
        tensor.data = tensor.data.permute(order)


def optimiser_of(config: Config, network: nn.Module) -> OptimWrapper:
    settings = config["optim_wrapper"] | {"type": _Wrapper}
    settings.pop("loss_scale", None)
    if settings["optimizer"]["type"] in _FUSED and device().type != "mps":
        settings["optimizer"] = {"fused": True} | settings["optimizer"]
    wrapper: Any = build_optim_wrapper(network, settings)
    wrapper.bf16 = config["bf16"]
    # `paramwise_cfg` makes a group of each parameter, and every group is a call of its own.
    alike: dict[str, Config] = {}
    for group in wrapper.optimizer.param_groups:
        empty = group | {"params": []}
        alike.setdefault(repr(sorted(empty.items())), empty)["params"] += group["params"]
    wrapper.optimizer.param_groups = list(alike.values())
    return wrapper
