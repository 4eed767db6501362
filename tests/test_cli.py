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


def test_a_verdict_is_printed_where_the_output_cannot_take_its_symbols(tmp_path):
    rows = [f"{number},{number % 2},{number % 2}" for number in range(40)]
    (tmp_path / "scores.csv").write_text("\n".join(["id,label,score", *rows]))
    (tmp_path / "policy.yaml").write_text("rules: [{metric: auroc, at_least: 0.6}]")
    command = ["clinigate", "evaluate", "scores.csv", "--policy", "policy.yaml"]
    assert "Verdict: pass" in run(tmp_path, *command, PYTHONIOENCODING="ascii")
