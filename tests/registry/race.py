"""Eight processes that each hold a pass against the same champion, and promote at once."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from itertools import pairwise

from mlflow import MlflowClient, MlflowException

from clinigate.errors import RefusedError
from clinigate.registry import embedded
from clinigate.registry.audit import audit
from clinigate.registry.journal import REQUEST_TAG, Moved, Request
from tests.registry.shelf import Shelf

PROCESSES, ROUNDS = 8, 20


def race(root, name):
    """Run the race, from the registry's first use on, and check what it leaves."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        [__name__, "clinigate.registry.guard", "mlflow.store.tracking.sqlalchemy_store"]
    )
    with context.Manager() as manager, ProcessPoolExecutor(PROCESSES, context) as pool:
        barrier = manager.Barrier(PROCESSES, timeout=240)
        arguments = (root, name, barrier, dict(os.environ))
        racers = [pool.submit(_racer, number, *arguments) for number in range(PROCESSES)]
        shared_versions = {racer.result() for racer in racers}

    shelf = Shelf(root, name)
    journal = shelf.journal
    moves = [entry.event for entry in journal.entries if isinstance(entry.event, Moved)]
    assert len(shared_versions) == 1
    assert len(journal.versions) == PROCESSES + 1
    assert [entry.number for entry in journal.entries] == list(range(1, len(journal.entries) + 1))
    assert len(moves) == ROUNDS
    for before, move in pairwise(moves):
        decision = journal.judgements()[move.evidence].decision
        assert (decision.version, decision.verdict) == (move.version, "pass")
        assert decision.rivals[0] == move.replaced == before.version
    assert journal.aliases["champion"] == moves[-1].version
    assert audit(shelf.registry, name) == []


def _racer(number, root, name, barrier, environment):
    os.environ.clear()
    os.environ.update(environment)
    try:
        return _rounds(Shelf(root, name), number, barrier)
    except Exception:
        barrier.abort()
        raise


def _rounds(shelf, number, barrier):
    barrier.wait()
    shared = shelf.register("the same in every process")
    version = shelf.register(f"racer {number}")
    uri = os.environ.get("MLFLOW_TRACKING_URI") or embedded.uri(shelf.registry.database)
    client = MlflowClient(uri, uri)
    run = client.get_model_version(shelf.name, str(version)).run_id
    for _ in range(ROUNDS):
        barrier.wait()
        sitting = shelf.journal.champion == version
        judged = shelf.judged(version).model_copy(update={"run": run})
        request = Request(by="racer", event=judged).model_dump_json()
        client.set_registered_model_tag(shelf.name, REQUEST_TAG, request)
        barrier.wait()
        with suppress(RefusedError, MlflowException):
            if number % 2 and not sitting:
                client.set_registered_model_alias(shelf.name, "champion", str(version))
            elif not sitting:
                shelf.move(version)
    return shared
