"""MLflow's entry point for SQL registries. Every MLflow process loads this, so it stays light."""

import os
from typing import Any


def guarded_store(store_uri: str) -> Any:
    from mlflow.environment_variables import MLFLOW_ENABLE_WORKSPACES
    from mlflow.server.constants import READ_REPLICA_BACKEND_STORE_URI_ENV_VAR

    from clinigate.registry.guard import GuardedStore, GuardedWorkspaceStore

    store = GuardedWorkspaceStore if MLFLOW_ENABLE_WORKSPACES.get() else GuardedStore
    return store(store_uri, os.environ.get(READ_REPLICA_BACKEND_STORE_URI_ENV_VAR))
