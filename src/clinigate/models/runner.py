"""The one training loop: mmengine's Runner, which mmsegmentation and mmdetection train with."""

import math
import os
import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mmengine import dist
from mmengine.dataset import InfiniteSampler
from mmengine.model import MMDistributedDataParallel
from mmengine.runner import Runner
from torch import nn
from torch.utils.data import DataLoader

from clinigate.models.backend import Config, Setup
from clinigate.models.device import device, keep_freed_memory, place
from clinigate.models.hooks import History, KeepBest, Resume, SeedEachStep, ShowProgress
from clinigate.models.optimiser import optimiser_of
from clinigate.models.recipe import schedule_of

_MOST_WORKERS = 8


class _Runner(Runner):
    def wrap_model(self, model_wrapper_cfg: Any, model: nn.Module) -> nn.Module:
        if not dist.is_distributed():
            return model
        return MMDistributedDataParallel(
            model, broadcast_buffers=False, find_unused_parameters=True
        )

    def _init_model_weights(self) -> None:
        """The back end has set the starting weights."""

    def load_or_resume(self) -> None:
        """The `Resume` hook does this."""

    def _log_env(self, env_cfg: Any) -> None:
        """Probing compilers for a log that nobody reads takes a second."""


def fit(
    config: Config,
    setup: Setup,
    *,
    validate: Callable[[nn.Module], float],
    seed: int,
    state_file: Path,
    title: str,
) -> History:
    """Train `setup.network`, resuming from `state_file`. Only the first rank gets the weights."""
    schedule = schedule_of(config, samples=len(setup.dataset))  # type: ignore[arg-type]
    keep_freed_memory()
    history = History()
    progress = ShowProgress(title, history)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as logs, progress.bar:
        _Runner(
            model=place(setup.network),
            work_dir=logs,
            experiment_name=uuid.uuid4().hex,
            train_dataloader=_dataloader(config, setup, seed),
            train_cfg={"by_epoch": False, "max_iters": schedule.steps},
            optim_wrapper=optimiser_of(config, setup.network),
            param_scheduler=schedule.schedulers,
            default_hooks=dict.fromkeys(("runtime_info", "timer", "logger", "checkpoint")),
            custom_hooks=[
                *config.get("custom_hooks", []),
                KeepBest(setup.network, history, validate, schedule.validate_at),
                Resume(setup.network, history, state_file),
                progress,
                SeedEachStep(seed),
            ],
            resume=True,  # so that EMAHook restores its average
            env_cfg={"mp_cfg": {"opencv_num_threads": 0}},
            randomness={"seed": seed},
            default_scope=None,
            log_level="ERROR",
        ).train()
    return history


def _dataloader(config: Config, setup: Setup, seed: int) -> DataLoader[Any]:
    # On a CPU, workers would only take cores from the network.
    spare_cores = (os.cpu_count() or 1) // dist.get_world_size() - 1
    workers = max(0, min(spare_cores, _MOST_WORKERS)) if device().type == "cuda" else 0
    # Given a config instead, the Runner would copy the whole dataset.
    return DataLoader(
        setup.dataset,
        sampler=InfiniteSampler(setup.dataset, seed=seed),
        collate_fn=setup.collate,
        # The recipe's batch is shared between ranks, so its learning rate and schedule still fit.
        batch_size=math.ceil(config["train_dataloader"]["batch_size"] / dist.get_world_size()),
        num_workers=workers,
        pin_memory=workers > 0,
    )
