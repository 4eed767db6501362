"""MLflow's UI for one person's embedded registry, in one process, on loopback."""

import logging
import os
import socket
import warnings
from pathlib import Path

from clinigate.console import out
from clinigate.errors import InputError
from clinigate.registry import embedded

_HOST = "127.0.0.1"


def serve(database: Path, port: int) -> None:
    try:
        listener = socket.create_server((_HOST, port))
    except OSError as error:
        raise InputError(f"Port {port} is taken or closed. Choose another with --port.") from error
    # What `mlflow server` hands to its workers. MLflow reads these as its server is imported.
    os.environ["_MLFLOW_SERVER_FILE_STORE"] = embedded.uri(database)
    os.environ["_MLFLOW_SERVER_ARTIFACT_ROOT"] = embedded.artifacts(database).as_uri()
    os.environ["_MLFLOW_SGI_NAME"] = "uvicorn"
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    os.environ["MLFLOW_ENABLE_AI_GATEWAY"] = "false"
    warnings.filterwarnings("ignore", "starlette")
    import uvicorn
    from mlflow.server.assistant.api import assistant_router
    from mlflow.server.fastapi_app import create_fastapi_app

    embedded.create(database)
    embedded.follow_move(database)
    # MLflow's assistant lets a language model read this machine's files, which hold patient data.
    assistant_router.routes.clear()
    # The UI asks for a presigned address before each download, and a refusal is no fault.
    logging.getLogger("mlflow.server.handlers").addFilter(
        lambda r: "Presigned" not in r.getMessage()
    )
    server = uvicorn.Server(uvicorn.Config(create_fastapi_app(), log_level="warning"))
    out.print(f"The UI is at http://{_HOST}:{port}/#/models. Stop it with Ctrl-C.", soft_wrap=True)
    server.run([listener])
