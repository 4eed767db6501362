"""Make a new project from the files that this package's own repository runs on."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from clinigate.errors import InputError, ServiceError
from clinigate.registry.requirements import for_project
from clinigate.storage import write_text

_PACKAGE = Path(__file__).parents[1]
_FOLDERS = ("data_contracts", "models", "evaluation", "pipelines")
_WORKFLOW = Path(".github/workflows/gate.yml")
_IGNORE_FILES = (Path(".gitignore"), Path(".dvcignore"))
_DEMO_STAGE = re.compile(r" *# demo: start\n.*?# demo: end\n", re.DOTALL)
_OWN_LINKS = re.compile(r"\nCode: .*\n")  # to src/ and docs/, which a project lacks
_MADE_BY_A_RUN = {"__pycache__", "metrics", "dvc.lock"}
_EMPTY_PARAMS = """\
# `clinigate add NAME PATH --task TASK` drafts a dataset and a model here.
datasets: {}

models: {}
"""


def init(folder: Path, *, demo: bool) -> bool:
    """Write the project and put it under git and DVC. Returns whether it was also committed."""
    if shutil.which("git") is None:
        raise ServiceError("git is not installed, and a project is a git repository.")
    files = _project_files(demo=demo)
    taken = [str(name) for name in files if (folder / name).exists() and name not in _IGNORE_FILES]
    if taken:
        raise InputError(f"{folder} already has {', '.join(taken[:3])}. Choose another folder.")

    for name, text in files.items():
        target = folder / name
        before = target.read_text(encoding="utf-8") + "\n" if target.exists() else ""
        write_text(target, before + text)
    run_tool(folder, "git", "init", "--quiet")
    if not (folder / ".dvc").is_dir():
        dvc(folder, "init", "--quiet")
        shutil.copyfile(_template_root() / ".dvc" / "config", folder / ".dvc" / "config")

    # `dvc exp run` needs a commit to start from.
    paths = [".dvc", *map(str, files)]
    run_tool(folder, "git", "add", "--", *paths)
    commit = ["git", "commit", "--quiet", "--message", "Start a clinigate project", "--", *paths]
    return subprocess.run(commit, cwd=folder, capture_output=True, check=False).returncode == 0


def dvc(folder: Path, *arguments: str) -> None:
    run_tool(folder, sys.executable, "-m", "dvc", *arguments)


def run_tool(folder: Path, *command: str) -> None:
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if result.returncode:
        raise ServiceError(f"`{' '.join(command)}` failed in {folder}:\n{result.stderr.strip()}")


def _template_root() -> Path:
    """The wheel carries a copy; a checkout has the originals."""
    packaged = _PACKAGE / "project_files"
    return packaged if packaged.is_dir() else _PACKAGE.parents[1]


def _project_files(*, demo: bool) -> dict[Path, str]:
    root = _template_root()
    names = [Path("dvc.yaml"), Path("params.yaml"), *_IGNORE_FILES]
    for folder in _FOLDERS:
        found = (path.relative_to(root) for path in (root / folder).rglob("*") if path.is_file())
        names += sorted(
            name
            for name in found
            if _MADE_BY_A_RUN.isdisjoint(name.parts)
            and (demo or folder == "models" or name == Path(folder, "README.md"))
        )
    files = {name: (root / name).read_text(encoding="utf-8") for name in names}
    for folder in _FOLDERS:
        files[Path(folder, "README.md")] = _OWN_LINKS.sub("", files[Path(folder, "README.md")])
    files[_WORKFLOW] = (_PACKAGE / "templates" / "github-workflow.yml").read_text(encoding="utf-8")
    files[Path("requirements.txt")] = for_project()
    if not demo:
        files[Path("dvc.yaml")] = _DEMO_STAGE.sub("", files[Path("dvc.yaml")])
        files[Path("params.yaml")] = _EMPTY_PARAMS
    return files
