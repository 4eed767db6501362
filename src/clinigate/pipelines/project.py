"""A project: its params files, and where each stage's files lie."""

from dataclasses import dataclass
from pathlib import Path

from clinigate.data_contracts.split_settings import SplitSettings
from clinigate.errors import InputError
from clinigate.models.entry import NO_UPSTREAM, ModelEntry, Name
from clinigate.settings import Settings, load

PARAMS = Path("params.yaml")


class DatasetEntry(Settings):
    path: Path
    split: SplitSettings = SplitSettings()


class Params(Settings):
    """The root params.yaml, or a study's."""

    datasets: dict[Name, DatasetEntry] = {}
    models: dict[Name, ModelEntry] = {}
    phantom: dict[str, object] = {}  # validated by the stage that draws the cohort
    study: dict[str, object] = {}  # validated by the study's analysis


@dataclass(frozen=True)
class Dataset:
    name: str
    entry: DatasetEntry
    root: Path

    @property
    def contract(self) -> Path:
        return self.root / "data_contracts" / f"{self.name}.yaml"

    @property
    def manifest(self) -> Path:
        return self.root / "build" / "manifests" / f"{self.name}.parquet"

    @property
    def ledger(self) -> Path:
        return self.root / "splits" / f"{self.name}.csv"

    @property
    def findings_page(self) -> Path:
        return self.root / "reports" / "data" / f"{self.name}.html"


@dataclass(frozen=True)
class Model:
    name: str
    entry: ModelEntry
    dataset: Dataset
    params_file: Path  # its pipeline's dvc.yaml and dvc.lock lie beside this
    root: Path

    @property
    def policy(self) -> Path:
        return self.root / "evaluation" / f"{self.name}.yaml"

    @property
    def bundle(self) -> Path:
        return self.root / "build" / "bundles" / self.name

    @property
    def predictions(self) -> Path:
        return self.root / "build" / "predictions" / self.name

    @property
    def curves(self) -> Path:
        """Training curves: a CSV of `member`, `step`, `loss` and `validation`."""
        return self.root / "build" / "curves" / f"{self.name}.csv"

    @property
    def checkpoints(self) -> Path:
        """Outside DVC's outputs, which are deleted before a stage runs."""
        return self.root / ".clinigate" / "checkpoints" / self.name

    @property
    def metrics(self) -> Path:
        return self.params_file.parent / "metrics" / f"{self.name}.json"

    @property
    def plots(self) -> Path:
        return self.root / "build" / "plots" / self.name

    @property
    def report(self) -> Path:
        """The local report, which has pictures of the worst cases."""
        return self.root / "reports" / f"{self.name}.html"

    @property
    def decision(self) -> Path:
        return self.root / "decisions" / f"{self.name}.json"


@dataclass(frozen=True)
class Project:
    root: Path
    params: dict[Path, Params]
    datasets: dict[str, Dataset]
    models: dict[str, Model]

    @classmethod
    def find(cls, start: Path | None = None) -> "Project":
        """The project that holds `start`, or the working directory."""
        start = (start or Path.cwd()).resolve()
        if root := root_above(start):
            return cls.open(root)
        raise InputError(f"{start} is not in a project. Make one with `clinigate init DIR`.")

    @classmethod
    def open(cls, root: Path) -> "Project":
        files = [root / PARAMS, *sorted(root.glob(f"pipelines/*/{PARAMS}"))]
        params = {file: load(Params, file) for file in files}
        datasets = {
            name: Dataset(name, entry, root) for name, entry in params[files[0]].datasets.items()
        }
        models: dict[str, Model] = {}
        for file in files:
            for name, entry in params[file].models.items():
                if name in models or name == NO_UPSTREAM:
                    raise InputError(f"{file}: the model name {name!r} is taken. Choose another.")
                if entry.dataset not in datasets:
                    raise InputError(f"{file}: {_unknown('dataset', entry.dataset, datasets)}")
                models[name] = Model(name, entry, datasets[entry.dataset], file, root)
        for model in models.values():
            if model.entry.upstream not in {NO_UPSTREAM, *models}:
                unknown = _unknown("model", model.entry.upstream, models)
                raise InputError(f"{model.params_file}: upstream of {model.name}: {unknown}")
        return cls(root, params, datasets, models)

    def dataset(self, name: str) -> Dataset:
        if name not in self.datasets:
            raise InputError(_unknown("dataset", name, self.datasets))
        return self.datasets[name]

    def model(self, name: str) -> Model:
        if name not in self.models:
            raise InputError(_unknown("model", name, self.models))
        return self.models[name]

    def chain(self, model: Model) -> list[Model]:
        """The model, its upstream, that one's upstream, and so on."""
        chain = [model]
        while (upstream := self.models.get(chain[-1].entry.upstream)) is not None:
            if upstream in chain:
                raise InputError(f"{model.params_file}: {upstream.name} is its own upstream.")
            chain.append(upstream)
        return chain

    def models_of(self, params_file: Path) -> list[Model]:
        """The models of one pipeline."""
        file = self.root / params_file
        return [model for model in self.models.values() if model.params_file == file]


def root_above(start: Path) -> Path | None:
    folders = (start, *start.parents)
    roots = (f for f in folders if (f / PARAMS).is_file() and (f / "data_contracts").is_dir())
    return next(roots, None)


def _unknown(kind: str, name: str, known: dict[str, Dataset] | dict[str, Model]) -> str:
    return f"There is no {kind} called {name!r}. The project has: {', '.join(known) or 'none'}."
