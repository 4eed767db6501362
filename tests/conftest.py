import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

# Tests run side by side, and OpenMP's waiting threads would spin on one another's cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_environment(tmp_path_factory):
    """No test touches the user's scan cache, registry or cluster."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CLINIGATE_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        for name in ("MLFLOW_TRACKING_URI", "RAY_ADDRESS", "CLINIGATE_TORCHRUN"):
            patch.delenv(name, raising=False)
        for role in ("AUTHOR", "COMMITTER"):
            patch.setenv(f"GIT_{role}_NAME", "test")
            patch.setenv(f"GIT_{role}_EMAIL", "test@example.org")
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of public datasets, which are not part of the project."""
    folder = os.environ.get("CLINIGATE_DATA")
    if not folder:
        pytest.skip("set CLINIGATE_DATA to the folder of public datasets")
    return Path(folder)
