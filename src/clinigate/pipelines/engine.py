"""Fingerprints of the code that each stage runs, which DVC cannot see in an installed package."""

import ast
import json
from collections.abc import Iterator
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from clinigate.errors import InputError
from clinigate.evaluation.policy import Policy
from clinigate.models.entry import NO_UPSTREAM
from clinigate.pipelines.project import Model, Project
from clinigate.storage import value_digest, write_text

_PACKAGE = Path(__file__).parents[1]
_FOLDER = Path("build/engine")
_STAGES = "clinigate.pipelines.stages"

# The libraries that can change a result, by the name that they are imported under.
_LIBRARIES = {
    "cv2": ["opencv-python-headless"],
    "great_expectations": ["great-expectations"],
    "hotcoco": ["hotcoco"],
    "mmcv": ["onedl-mmcv"],
    "mmdet": ["onedl-mmdetection", "onedl-mmcv"],
    "mmengine": ["onedl-mmengine"],
    "mmseg": ["onedl-mmsegmentation", "onedl-mmcv"],
    "numpy": ["numpy"],
    "pandas": ["pandas"],
    "PIL": ["pillow"],
    "pillow_heif": ["pillow-heif"],
    "pycocotools": ["pycocotools"],
    "pydicom": ["pydicom"],
    "scipy": ["scipy"],
    "skimage": ["scikit-image"],
    "sklearn": ["scikit-learn"],
    "timm": ["timm"],
    "torch": ["torch", "torchvision"],
}


def fingerprints(project: Project) -> dict[Path, Any]:
    """What each file under build/engine would hold today, by its path below the project's root."""
    studies = (file.parent.name for file in project.params if file.parent != project.root)
    return {
        **{
            _FOLDER / "studies" / f"{name}.json": _fingerprint(f"clinigate.pipelines.{name}.study")
            for name in studies
        },
        _FOLDER / "phantom.json": _fingerprint("clinigate.pipelines.phantom.cohort"),
        _FOLDER / "data_contracts.json": _fingerprint(f"{_STAGES}.prepare"),
        _FOLDER / "evaluation.json": _fingerprint(f"{_STAGES}.evaluate"),
        **{
            _FOLDER / "models" / f"{name}.json": {
                **training_fingerprint(project, model),
                "recipe": _recipe_digest(project.root / model.entry.recipe),
            }
            for name, model in project.models.items()
        },
    }


def training_fingerprint(project: Project, model: Model) -> dict[str, Any]:
    backends = (f"clinigate.models.{link.entry.task}" for link in project.chain(model))
    return _fingerprint(f"{_STAGES}.train", *backends)


def text(value: Any) -> str:
    return json.dumps(value, indent=2, sort_keys=True) + "\n"


def write_fingerprints(project: Project) -> None:
    if not project.models:
        raise InputError("The project has no model yet. Add one with `clinigate add`.")
    for model in project.models.values():
        Policy.read(model.policy)  # a slip is reported now, and not after hours of training
    for path, value in fingerprints(project).items():
        write_text(project.root / path, text(value))
    write_text(project.root / "build" / "bundles" / NO_UPSTREAM / "empty", "")


def _fingerprint(*modules: str) -> dict[str, Any]:
    """Hash the modules, all of clinigate that they import, and the versions of their libraries."""
    seen, waiting = set(), list(modules)
    while waiting:
        if (module := waiting.pop()) not in seen:
            seen.add(module)
            waiting += _imports(module)
    libraries = {name for module in seen for name in _LIBRARIES.get(module.split(".")[0], [])}
    return {
        "code": value_digest({module: source for module in seen if (source := _source(module))}),
        # `2.14.1+cpu` in CI is the same release as `2.14.1` on the machine that trained.
        "libraries": {name: _version(name).partition("+")[0] for name in sorted(libraries)},
    }


_version = cache(version)


@cache
def _source(module: str) -> str:
    package, *parts = module.split(".")
    if package != "clinigate" or not parts:
        return ""
    path = _PACKAGE.joinpath(*parts)
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return file.read_text(encoding="utf-8") if file.is_file() else ""


@cache
def _imports(module: str) -> list[str]:
    return list(_imported_in(ast.parse(_source(module)).body))


def _imported_in(statements: list[Any]) -> Iterator[str]:
    for statement in statements:
        if isinstance(statement, ast.Import):
            yield from (alias.name for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom) and statement.module:
            yield statement.module
            yield from (f"{statement.module}.{alias.name}" for alias in statement.names)
        elif isinstance(statement, ast.If) and ast.unparse(statement.test) == "TYPE_CHECKING":
            continue
        for block in ("body", "orelse", "handlers", "finalbody", "cases"):
            yield from _imported_in(getattr(statement, block, []))


def _recipe_digest(recipe: Path) -> str:
    """Covers the project's files that the recipe inherits from through `_base_`."""
    try:
        source = recipe.read_bytes()
        statements = ast.parse(source, recipe).body
        bases = [
            ast.literal_eval(statement.value)
            for statement in statements
            if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == "_base_"
        ]
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"The recipe {recipe} cannot be read: {error}") from error
    names = [name for base in bases for name in ([base] if isinstance(base, str) else base)]
    inherited = [_recipe_digest(recipe.parent / name) for name in names if "::" not in name]
    return value_digest([[ast.unparse(statement) for statement in statements], inherited])
