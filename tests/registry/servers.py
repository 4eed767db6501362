"""Real servers on loopback, started for a test and stopped after it."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest
import requests

HOST = "127.0.0.1"


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [one.getsockname()[1] for one in sockets]


def program(name):
    """Debian keeps PostgreSQL's server programs off the PATH."""
    debian = map(str, Path("/usr/lib/postgresql").glob("*/bin"))
    found = shutil.which(name, path=os.pathsep.join([*debian, os.environ["PATH"]]))
    return found or pytest.skip(f"{name} is not installed")


@contextmanager
def running(command, log, ready, **options):
    """Run a server until the block ends. `ready` raises until it answers."""
    with log.open("w") as output:
        server = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=output, start_new_session=True, **options
        )
    try:
        deadline = time.monotonic() + 240
        while True:
            with suppress(Exception):
                ready()
                break
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()[-3000:]
            time.sleep(0.3)
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def answers(url):
    return lambda: requests.get(url, timeout=5).raise_for_status()


@contextmanager
def postgresql(logs, password):
    import psycopg2

    (port,) = free_ports(1)
    initdb, postgres = program("initdb"), program("postgres")
    # PostgreSQL refuses to run as root, and another user cannot enter pytest's folders.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(password)
        if user:
            shutil.chown(folder, user)
        setup = [initdb, "data", "-U", "mlflow", "--pwfile=password", "-A", "scram-sha-256", "-N"]
        subprocess.run(
            [*setup, "-E", "UTF8"], cwd=folder, user=user, check=True, capture_output=True
        )
        uri = f"postgresql://mlflow:{password}@{HOST}:{port}/postgres"
        command = [postgres, "-D", "data", "-h", HOST, "-p", port, "-k", folder, "-F"]

        def ready():
            psycopg2.connect(uri).close()

        with running(command, logs / "postgres.log", ready, cwd=folder, user=user):
            yield uri.replace("postgresql:", "postgresql+psycopg2:")


@contextmanager
def s3(folder, secret, buckets):
    """SeaweedFS. Yields the environment that reaches it."""
    import boto3
    from botocore.config import Config

    weed = program("weed")
    credentials = [{"accessKey": "team", "secretKey": secret}]
    identity = {"name": "team", "credentials": credentials, "actions": ["Admin", "Read", "Write"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    (folder / "s3").mkdir()
    flags = [
        f"{part}.port{kind}"
        for part in ("s3", "master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    ports = free_ports(len(flags))
    command = [weed, "server", "-s3", "-s3.config=s3.json", "-dir=s3", f"-ip={HOST}"]
    command += [f"-ip.bind={HOST}", "-master.telemetry=false", "-s3.port.iceberg=0"]
    command += ["-master.volumeSizeLimitMB=256", "-volume.max=100", "-volume.minFreeSpace=0"]
    command += ["-master.raftHashicorp"]
    command += [f"-{flag}={port}" for flag, port in zip(flags, ports, strict=True)]
    endpoint = f"http://{HOST}:{ports[0]}"
    client = boto3.client(
        "s3", "us-east-1", endpoint_url=endpoint, aws_access_key_id="team",
        aws_secret_access_key=secret, config=Config(retries={"total_max_attempts": 1}),
    )  # fmt: skip
    with running(command, folder / "s3.log", client.list_buckets, cwd=folder):
        for bucket in buckets:
            client.create_bucket(Bucket=bucket)
        yield {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ACCESS_KEY_ID": "team",
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }


@contextmanager
def mlflow_server(folder, database, environment, admin_password):
    """The shared server, started as docs/team.md says."""
    (port,) = free_ports(1)
    (folder / "auth.ini").write_text(
        "[mlflow]\ndefault_permission = EDIT\ndatabase_uri = sqlite:///users.db\n"
        "admin_username = admin\nauth_cache_ttl_seconds = 600\n"
    )
    settings = {
        "MLFLOW_BACKEND_STORE_URI": database,
        "MLFLOW_AUTH_CONFIG_PATH": "auth.ini",
        "MLFLOW_AUTH_ADMIN_PASSWORD": admin_password,
        "MLFLOW_FLASK_SERVER_SECRET_KEY": admin_password[::-1],
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    command = [sys.executable, "-m", "mlflow", "server", "--app-name", "basic-auth", "--workers", 1]
    command += ["--artifacts-destination", "s3://models", "--host", HOST, "--port", port]
    url = f"http://{HOST}:{port}"
    options = {"cwd": folder, "env": os.environ | environment | settings}
    with running(command, folder / "mlflow.log", answers(f"{url}/health"), **options):
        yield url
