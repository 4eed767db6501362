import sys

import pytest

from tests.projects import run


def test_help_imports_no_heavy_library(tmp_path):
    code = "import sys, clinigate.cli; print(*sys.modules)"
    loaded = set(run(tmp_path, sys.executable, "-c", code).split())
    assert loaded.isdisjoint({"numpy", "pandas", "pydantic", "torch", "mlflow"})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["add", "a", ".", "--task", "classification"], "is not in a project"),
        (["add", "a", ".", "--task", "guessing"], "--task"),
        (["predict", "a", "absent.jpg", "--out", "out"], "absent.jpg"),
    ],
)
def test_bad_usage_exits_with_2_and_a_message(tmp_path, arguments, message):
    assert message in run(tmp_path, "clinigate", *arguments, code=2)
