"""Where networks run, and at what precision."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch
from mmengine.logging import MMLogger
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DefaultScope
from torch import nn

from clinigate.models.backend import Config

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h

# mmengine prints through its newest logger, and by default lists every layer on standard output.
MMLogger.get_instance("clinigate", log_level="ERROR")


def keep_freed_memory() -> None:
    """glibc returns each large tensor to the system, and faulting it back in slows every step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)


@cache
def device() -> torch.device:
    """CUDA or Apple's GPU when present. Under torchrun, the rank's own card."""
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


@cache
def has_fast_bf16() -> bool:
    """Emulated bfloat16 is slower than float32, so only native support counts."""
    if device().type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device().type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def mixed_precision(*, enabled: bool = True) -> torch.autocast:
    kind = "cuda" if device().type == "cuda" else "cpu"
    return torch.autocast(kind, dtype=torch.bfloat16, enabled=enabled and has_fast_bf16())


def place(network: nn.Module) -> nn.Module:
    """Move a network to the device, in the memory layout that convolutions run fastest in."""
    if device().type != "cuda" or not torch.distributed.is_initialized():
        network = revert_sync_batchnorm(network)
    network = network.to(device())
    if device().type == "mps":  # its backward pass does not support channels-last everywhere
        return network
    return network.to(memory_format=torch.channels_last)


@contextmanager
def scope_of(config: Config) -> Iterator[None]:
    """mmseg and mmdet register different classes under the same names."""
    with DefaultScope.overwrite_default_scope(config["default_scope"]):
        yield
