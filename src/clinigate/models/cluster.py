"""More than one process: ranks started by torchrun, and jobs spread over a Ray cluster."""

import logging
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import torch

from clinigate.errors import ClinigateError, InputError, ServiceError

Job = TypeVar("Job")
Result = TypeVar("Result")

# The other ranks wait while the first one validates.
_RANK_TIMEOUT = timedelta(hours=2)
_JOBS_PER_NODE = 2


@contextmanager
def ranks_joined() -> Iterator[None]:
    """Be part of the process group, if torchrun started this process."""
    if "WORLD_SIZE" not in os.environ:
        yield
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    backend = "nccl" if torch.cuda.is_available() else "gloo"
    torch.distributed.init_process_group(backend, timeout=_RANK_TIMEOUT)
    try:
        yield
    finally:
        torch.distributed.destroy_process_group()


def uses_ray() -> bool:
    return bool(os.environ.get("RAY_ADDRESS")) and not torch.distributed.is_initialized()


def spread(function: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
    """`map`, in order; on the cluster at `RAY_ADDRESS` if that is set.

    Every node must see the project at the same path. Ray runs a job again if its worker dies.
    """
    if not uses_ray():
        yield from map(function, jobs)
        return
    ray = _connect()
    nodes = [
        node["Resources"] for node in ray.nodes() if node["Alive"] and "CPU" in node["Resources"]
    ]
    gpus = int(sum(node.get("GPU", 0) for node in nodes))
    # A job takes one GPU, or else a whole node's cores.
    needs = {"num_gpus": 1} if gpus else {"num_cpus": min(node["CPU"] for node in nodes)}
    remote = ray.remote(**needs)(_run_in)
    pending: deque[Any] = deque()
    for job in jobs:
        pending.append(remote.remote(Path.cwd(), function, job))
        if len(pending) >= _JOBS_PER_NODE * (gpus or len(nodes)):
            yield _result(ray, pending.popleft())
    while pending:
        yield _result(ray, pending.popleft())


def _run_in(folder: Path, function: Callable[[Job], Result], job: Job) -> Result:
    os.chdir(folder)
    return function(job)


def _result(ray: Any, reference: Any) -> Any:
    try:
        return ray.get(reference)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, ClinigateError):
            raise error.cause from error
        raise


def _connect() -> Any:
    try:
        import ray
    except ImportError as error:
        raise InputError(
            "RAY_ADDRESS is set, but Ray is not installed. Install clinigate's `ray` extra."
        ) from error
    try:
        if not ray.is_initialized():
            ray.init(logging_level=logging.ERROR)
    except ConnectionError as error:
        raise ServiceError(f"The Ray cluster at RAY_ADDRESS does not answer: {error}") from error
    return ray
