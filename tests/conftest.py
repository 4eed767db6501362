import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public datasets, which are not part of the project."""
    folder = os.environ.get("CLINIGATE_DATA")
    if not folder:
        pytest.skip("set CLINIGATE_DATA to the folder of public datasets")
    return Path(folder)
