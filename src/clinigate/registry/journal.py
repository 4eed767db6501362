"""A model's journal: all that happened to it, in order, and the rules for what may happen next.

Entries are kept as tags of the registered model, so one read gives its whole state. MLflow's UI
hides tags that begin with `mlflow.`. Nothing here imports MLflow.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Field

from clinigate.errors import InputError, RefusedError, ServiceError
from clinigate.settings import Settings
from clinigate.storage import value_digest

FORMAT_VERSION = 1
CHAMPION, CHALLENGER = "champion", "challenger"
AUTOMATIC = "dvc repro"
REFUSAL = "Refused by clinigate: "

RESERVED = "mlflow.clinigate."
MANAGED_TAG = RESERVED + "managed"
REQUEST_TAG = RESERVED + "request"  # never stored: the guard turns it into the next entry
ENTRY_TAG = RESERVED + "entry."


class Decision(Settings):
    """A verdict, bound to the hashes of all that it rests on."""

    version: int
    verdict: Literal["pass", "fail", "insufficient"]
    bundle: str
    test_data: str
    test_images: str  # attempts are counted on these, whatever is later added to their rows
    policy: str
    predictions: str
    setting: str  # the policy, the manifest and the scoring code, as a bare checkout knows them
    rivals: list[int]  # the champion that it was compared with, then the earlier ones
    champion: str | None  # the first rival's bundle


class Registered(Settings):
    kind: Literal["registered"] = "registered"
    version: int = 0  # the guard numbers it
    bundle: str
    files: dict[str, str]  # SHA-256 of all but the weights, whose hashes the bundle holds


class Judged(Settings):
    kind: Literal["judged"] = "judged"
    decision: Decision
    run: str = ""  # the MLflow run that holds its report
    experiment: bool = False  # counts as an attempt, and is no ground for promotion
    # SHA-256 of the project's files that lie beside an embedded registry
    watched: dict[str, str] = Field(default_factory=dict)


class Moved(Settings):
    kind: Literal["promoted", "rolled back", "overridden"]
    version: int
    reason: str = Field(max_length=500)
    via: str = Field(max_length=50)
    replaced: int | None = None  # the guard fills in these two
    evidence: int | None = None  # the entry that last judged the version


class Deleted(Settings):
    kind: Literal["deleted"] = "deleted"
    version: int


Event = Annotated[Registered | Judged | Moved | Deleted, Field(discriminator="kind")]


class Request(Settings):
    format_version: Literal[1] = 1
    by: str = Field(max_length=100)
    event: Event


class Entry(Request):
    number: int
    at: str
    previous: str | None  # digest of the entry before

    @property
    def digest(self) -> str:
        return value_digest(self.model_dump())


@dataclass
class Journal:
    name: str
    aliases: Mapping[str, int] = field(default_factory=dict)  # as MLflow has them
    entries: list[Entry] = field(default_factory=list)
    versions: dict[int, Registered] = field(default_factory=dict)
    line: list[int] = field(default_factory=list)  # champions not withdrawn, the present one last
    reigned: set[int] = field(default_factory=set)
    deleted: dict[int, str] = field(default_factory=dict)  # the bundle that each held

    @classmethod
    def from_tags(cls, name: str, tags: Mapping[str, str], aliases: Mapping[str, int]) -> "Journal":
        journal = cls(name, aliases)
        for key in sorted(key for key in tags if key.startswith(ENTRY_TAG)):
            journal.add(_parse_entry(name, key, tags[key]))
        return journal

    def add(self, entry: Entry) -> None:
        self.entries.append(entry)
        match entry.event:
            case Registered(version=version) as registered:
                self.versions[version] = registered
                if registered.bundle in map(self.deleted.get, self.reigned):
                    self.reigned.add(version)  # a withdrawn bundle, under a new number
            case Deleted(version=version):
                if known := self.versions.pop(version, None):
                    self.deleted[version] = known.bundle
                self.line = [other for other in self.line if other != version]
            case Moved(kind=kind, version=version):
                if kind == "rolled back":
                    del self.line[self.line.index(version) if version in self.line else -1 :]
                self.line = [*(other for other in self.line if other != version), version]
                self.reigned.add(version)

    @property
    def champion(self) -> int | None:
        return self.line[-1] if self.line else None

    def rivals(self, version: int | None) -> list[int]:
        """Whom a version must not be worse than. Its own promotion does not change this."""
        return [other for other in reversed(self.line) if other != version]

    def version_of(self, bundle: str) -> int | None:
        return next((v for v, known in self.versions.items() if known.bundle == bundle), None)

    def resolve(self, reference: str) -> int:
        """The version that a number or an alias stands for."""
        if reference == CHAMPION and (fault := self.alias_fault()):
            raise RefusedError(fault)
        number = reference.removeprefix("v")
        version = int(number) if number.isdecimal() else self.aliases.get(reference)
        if version is None or version not in self.versions:
            known = ", ".join([*map(str, self.versions), *self.aliases])
            advice = f"It has: {known}." if known else "`dvc repro` registers the first."
            raise InputError(f"{self.name} has no version or alias {reference!r}. {advice}")
        return version

    def judgements(
        self, version: int | None = None, *, experiment: bool = False
    ) -> dict[int, Judged]:
        """Judgements of one version, or of all, by entry number."""
        return {
            entry.number: entry.event
            for entry in self.entries
            if isinstance(entry.event, Judged)
            and entry.event.experiment == experiment
            and version in (None, entry.event.decision.version)
        }

    def judgement(self, version: int | None = None, *, experiment: bool = False) -> Judged | None:
        return next(reversed(self.judgements(version, experiment=experiment).values()), None)

    def attempts(self, test_images: str, bundle: str) -> int:
        """How many different bundles this test set has judged, counting `bundle`."""
        judged = self.judgements() | self.judgements(experiment=True)
        decisions = (event.decision for event in judged.values())
        return len({bundle, *(d.bundle for d in decisions if d.test_images == test_images)})

    def staleness(self, version: int) -> str | None:
        """Why the version's verdict no longer stands."""
        judged, newest = self.judgement(version), self.judgement()
        if judged is None or newest is None:
            return "it has not been gated, or only in an experiment"
        if judged.decision.test_data != newest.decision.test_data:
            return "the test data has changed since it was gated"
        if judged.decision.policy != newest.decision.policy:
            return "the policy has changed since it was gated"
        if judged.decision.rivals != self.rivals(version):
            return "the champion has changed since it was gated"
        return None

    def alias_fault(self) -> str | None:
        alias = self.aliases.get(CHAMPION)
        if alias == self.champion:
            return None
        fault = f"The champion alias of {self.name} was moved behind the guard: it names "
        fault += f"{_version(alias)}, and the history names {_version(self.champion)}."
        if self.champion is None:
            return fault
        return (
            f"{fault} `clinigate rollback {self.name} {self.champion} --reason TEXT` restores it."
        )

    def refusal(self, move: Moved) -> str | None:
        """Why the champion may not be moved in this way."""
        version, name = move.version, self.name
        if version not in self.versions:
            return "clinigate did not register it"
        if move.kind != "promoted" and not move.reason.strip():
            return "a reason is needed"
        if move.kind == "rolled back" and version not in self.reigned:
            return f"it never was. `clinigate promote {name} {version}` gates it"
        if move.kind != "promoted" or version == self.champion:
            return None
        if move.via == AUTOMATIC and version in self.reigned:
            return "only a person promotes a former champion"
        if stale := self.staleness(version):
            return f"{stale}. {self.gate_again(version)}"
        judged = self.judgement(version)
        if judged and judged.decision.verdict != "pass":
            return (
                f"the gate's verdict is '{judged.decision.verdict}'; its report says why. In an "
                f"emergency: `clinigate promote {name} {version} --override --reason TEXT`"
            )
        return None

    def gate_again(self, version: int) -> str:
        return f"`clinigate promote {self.name} {version}` gates it again"


def _version(number: int | None) -> str:
    return "no version" if number is None else f"version {number}"


def _parse_entry(name: str, key: str, text: str) -> Entry:
    try:
        values = json.loads(text)
        if (found := values["format_version"]) != FORMAT_VERSION:
            raise InputError(
                f"The history of {name} has format {found}, and this release reads format "
                f"{FORMAT_VERSION}. Upgrade clinigate."
            )
        return Entry.model_validate(values)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise DamagedJournalError(
            f"The history of {name} was altered: its tag {key} cannot be read. "
            "Restore the registry's database from a backup."
        ) from error


class DamagedJournalError(ServiceError):
    """An entry is not one that the guard wrote."""
