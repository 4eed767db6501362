"""A lean MLflow server for one person's embedded registry."""

import os
import socket
import sys
from pathlib import Path
from typing import NoReturn

from clinigate.errors import InputError
from clinigate.registry import embedded

HOST = "127.0.0.1"


def check_port(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise InputError(f"Port {port} is taken or closed. Choose another with --port.") from error


def serve(database: Path, port: int) -> NoReturn:
    """Become the server, so that whatever stops this process stops it."""
    embedded.create(database)
    command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", str(port)]
    command += ["--backend-store-uri", embedded.uri(database), "--workers", "1"]
    command += ["--default-artifact-root", embedded.artifacts(database).as_uri()]
    command += ["--no-serve-artifacts", "--uvicorn-opts", "--log-level warning"]
    # MLflow's job runners take most of its memory and start-up time, and serve only LLM tools.
    os.execve(sys.executable, command, os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"})
