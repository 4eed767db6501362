"""Folds and predictions on a Ray cluster of two nodes, both on loopback."""

import threading
import time

import numpy as np
import psutil
import pytest
import torch

from clinigate.models.predictor import Predictor

pytestmark = pytest.mark.slow


@pytest.fixture
def one_thread():
    """As on each node: sums in another order would round differently."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def cluster(monkeypatch, tmp_path):
    # Without this file, the head node asks cloud metadata services where it is running.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Ray's switch for loopback only
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    ray = pytest.importorskip("ray", reason="needs the `ray` extra")
    from ray.cluster_utils import Cluster

    nodes = Cluster()
    for _ in range(2):
        nodes.add_node(
            num_cpus=1,
            num_gpus=0,
            node_ip_address="127.0.0.1",
            include_dashboard=False,
            object_store_memory=100 << 20,
        )
    yield nodes.address
    ray.shutdown()
    nodes.shutdown()


def kill_a_busy_worker(killed):
    for _ in range(6000):
        for process in psutil.Process().children(recursive=True):
            try:
                if "ray::_run_in" in " ".join(process.cmdline()):
                    process.kill()
                    return killed.set()
            except psutil.Error:
                continue
        time.sleep(0.02)
    return None


def scores(bundle, manifest):
    return np.array([each.scores for each in Predictor(bundle).predict(manifest)])


def test_a_cluster_gives_the_local_results_though_a_worker_is_killed(
    train_classifier, tinted, one_thread, cluster, monkeypatch
):
    local = train_classifier("local", ensemble=True)
    expected = scores(local, tinted)

    monkeypatch.setenv("RAY_ADDRESS", cluster)
    killed = threading.Event()
    threading.Thread(target=kill_a_busy_worker, args=[killed], daemon=True).start()
    spread = train_classifier("spread", ensemble=True)
    assert killed.is_set()
    assert spread.digest == local.digest
    np.testing.assert_array_equal(scores(spread, tinted), expected)
