"""A model registry and evaluation harness for clinical photographs."""

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from clinigate.evaluation.api import evaluate

__all__ = ["evaluate"]

# These libraries report usage by default, which has no place beside patient data.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("DVC_NO_ANALYTICS", "true")
os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the command line starts without NumPy and pandas.
    if name == "evaluate":
        from clinigate.evaluation.api import evaluate

        return evaluate
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
