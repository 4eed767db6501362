"""What the training loop does between steps: show progress, validate, and save its state."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine import dist
from mmengine.hooks import Hook
from mmengine.runner import Runner, set_random_seed
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeRemainingColumn,
)
from torch import nn

from clinigate.console import err
from clinigate.errors import InputError
from clinigate.storage import replacing

_CURVE_POINTS = 50
_SAVE_SECONDS = 60
_LOG_SECONDS = 30


@dataclass
class History:
    """The curve so far, and the weights that scored best on validation data."""

    curve: list[dict[str, float]] = field(default_factory=list)
    best_score: float = -math.inf
    best_weights: dict[str, torch.Tensor] = field(default_factory=dict)


class SeedEachStep(Hook):
    """Draw each step's randomness from its number, so that a resumed run repeats the original."""

    priority = "LOWEST"

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def before_train_epoch(self, runner: Runner) -> None:
        self._seed(runner.iter)

    def after_train_iter(self, runner: Runner, *_: Any, **__: Any) -> None:
        self._seed(runner.iter + 1)

    def _seed(self, step: int) -> None:
        sequence = np.random.SeedSequence([self.seed, dist.get_rank(), step])
        set_random_seed(int(sequence.generate_state(1)[0]))


class KeepBest(Hook):
    priority = "LOW"

    def __init__(
        self,
        network: nn.Module,
        history: History,
        validate: Callable[[nn.Module], float],
        at: frozenset[int],
    ) -> None:
        self.network, self.history, self.validate, self.at = network, history, validate, at
        self.losses: list[torch.Tensor] = []

    def before_train_epoch(self, runner: Runner) -> None:
        if runner.iter == 0 and 0 in self.at and dist.is_main_process():
            self.history.curve.append(
                {"step": 0, "loss": math.nan, "validation": self._score(runner)}
            )

    def after_train_iter(self, runner: Runner, *_: Any, outputs: Any = None, **__: Any) -> None:
        step = runner.iter + 1
        self.losses.append(outputs["loss"].detach())
        if step not in self.at and step % math.ceil(runner.max_iters / _CURVE_POINTS):
            return
        loss = torch.stack(self.losses).mean().item()
        self.losses.clear()
        if not math.isfinite(loss):
            raise InputError(f"The loss became {loss} by step {step}. Lower `learning_rate`.")
        point = {"step": step, "loss": loss}
        if step in self.at and dist.is_main_process():
            point["validation"] = self._score(runner)
        self.history.curve.append(point)

    def _score(self, runner: Runner) -> float:
        runner.call_hook("before_val_epoch")  # EMAHook swaps its averaged weights in
        score = self.validate(self.network.eval())
        # Later weights win ties, and stand in while the score is undefined.
        if not score < self.history.best_score:
            self.history.best_score = score
            self.history.best_weights = {
                name: value.to("cpu", copy=True).contiguous()
                for name, value in self.network.state_dict().items()
            }
        runner.call_hook("after_val_epoch", metrics=None)
        return score


class Resume(Hook):
    """Save the loop's state every minute, and start from the saved state if there is one.

    mmengine's own checkpoints are unrestricted pickles, and are not written atomically.
    """

    priority = "VERY_LOW"

    def __init__(self, network: nn.Module, history: History, file: Path) -> None:
        self.network, self.history, self.file = network, history, file
        self.saved_at = time.monotonic()

    def before_train(self, runner: Runner) -> None:
        found = dist.is_main_process() and self.file.exists()
        states = [torch.load(self.file, map_location="cpu", weights_only=True) if found else None]
        dist.broadcast_object_list(states)
        if (state := states[0]) is None:
            return
        runner.call_hook("after_load_checkpoint", checkpoint=state)
        self.network.load_state_dict(state["state_dict"])
        runner.optim_wrapper.load_state_dict(state["optimizer"])
        for scheduler, saved in zip(runner.param_schedulers, state["schedulers"], strict=True):
            scheduler.load_state_dict(saved)
        vars(self.history).update(state["history"])
        runner.train_loop._iter = state["step"]
        runner.optim_wrapper.initialize_count_status(self.network, runner.iter, runner.max_iters)
        if found:
            err.print(f"Resuming at step {runner.iter} of {runner.max_iters}.")

    def after_train_iter(self, runner: Runner, *_: Any, **__: Any) -> None:
        if not dist.is_main_process() or time.monotonic() - self.saved_at < _SAVE_SECONDS:
            return
        state = {
            "step": runner.iter + 1,
            "state_dict": self.network.state_dict(),
            "optimizer": runner.optim_wrapper.state_dict(),
            "schedulers": [scheduler.state_dict() for scheduler in runner.param_schedulers],
            "history": vars(self.history),
        }
        runner.call_hook("before_save_checkpoint", checkpoint=state)
        with replacing(self.file) as scratch:
            torch.save(state, scratch)
        self.saved_at = time.monotonic()


class ShowProgress(Hook):
    """A bar with the time left; in a log file, a line every half minute."""

    priority = "VERY_LOW"

    def __init__(self, title: str, history: History) -> None:
        self.history = history
        self.logged_at = time.monotonic()
        self.bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeRemainingColumn(elapsed_when_finished=True),
            TextColumn("{task.fields[status]}"),
            console=err,
            refresh_per_second=2,
            speed_estimate_period=120,
            disable=not dist.is_main_process(),
        )
        self.task = self.bar.add_task(title, status="", start=False)

    def before_train_epoch(self, runner: Runner) -> None:
        self.bar.reset(self.task, total=runner.max_iters, completed=runner.iter)

    def after_train_iter(self, runner: Runner, *_: Any, **__: Any) -> None:
        curve, best = self.history.curve, self.history.best_score
        status = f"loss {curve[-1]['loss']:.3f}" if curve and curve[-1]["step"] else ""
        if math.isfinite(best):
            status += f", best on validation {best:.3f}"
        self.bar.update(self.task, advance=1, status=status)
        overdue = time.monotonic() - self.logged_at > _LOG_SECONDS
        if overdue and not err.is_terminal and not self.bar.disable:
            err.print(self.bar.make_tasks_table(self.bar.tasks))
            self.logged_at = time.monotonic()
