"""The cases that a model is judged on, and the account of them that goes with its verdict."""

from importlib.metadata import version

from clinigate.data_contracts.manifest import Manifest
from clinigate.errors import InputError
from clinigate.evaluation.card import ModelCard, describe
from clinigate.models.bundle import Bundle
from clinigate.models.cases import first_rows
from clinigate.pipelines.project import Model


def manifest_of(model: Model) -> Manifest:
    if not model.dataset.manifest.is_file():
        raise InputError(f"{model.dataset.manifest} is missing. Run `dvc pull` or `dvc repro`.")
    return Manifest.load(model.dataset.manifest, model.root)


def evidence(model: Model, manifest: Manifest) -> Manifest:
    """One row for each held-out case. Validation cases chose the threshold, so they never count."""
    entry = model.entry
    rows = manifest.usable(entry.target, entry.where)
    subsets = ["test", "train"] if entry.evidence == "out_of_fold" else ["test"]
    rows = rows.take(rows.table["subset"].isin(subsets))
    if rows.table.empty:
        raise InputError(
            f"No test image has a label for {entry.target!r}, so {model.name} cannot be judged. "
            "Add test patients, or set `evidence: out_of_fold`."
        )
    return first_rows(rows, entry.case)


def model_card(model: Model, manifest: Manifest, bundle: Bundle) -> ModelCard:
    entry = model.entry
    facts = {
        "Task": f"{entry.task} of {entry.target}",
        "Dataset": f"{model.dataset.name}, split by {model.dataset.entry.split.by}",
        "Evidence": "out-of-fold predictions" if entry.evidence == "out_of_fold" else "test set",
        "Recipe": entry.recipe.as_posix(),
        "Networks": str(len(bundle.spec.members)),
        "Bundle": bundle.digest[:16],
        **(
            {"Upstream": f"{entry.upstream}, {bundle.upstream.digest[:16]}"}
            if bundle.upstream
            else {}
        ),
        **{name: version(name) for name in ("clinigate", "torch", "timm")},
    }
    return describe(model.name, manifest, entry.target, where=entry.where, facts=facts)
