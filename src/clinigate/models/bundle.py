"""A bundle: safetensors weights, and JSON that says how to run them. Reading it needs no torch."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from clinigate.errors import InputError
from clinigate.models.entry import Task
from clinigate.settings import Settings, parse
from clinigate.storage import file_digest, value_digest

FORMAT_VERSION = 1
SPEC_FILE = "bundle.json"
UPSTREAM_FOLDER = "upstream"
_SEEN_DIGITS = 16


class Member(Settings):
    """One network. Its images are named by content hash, which holds no patient id."""

    weights: str
    sha256: str
    seen: list[str]  # images that it was trained on, or that chose its checkpoint


class BundleSpec(Settings):
    format_version: int = FORMAT_VERSION
    task: Task
    target: str
    classes: list[str]
    case: list[str]
    where: dict[str, list[str]]
    threshold: float
    synthetic: bool
    config: dict[str, Any]  # architecture, preprocessing and post-processing
    members: list[Member]
    threshold_seen: list[str]  # images that chose the threshold
    upstream: str | None = None  # digest of the bundle in the `upstream` folder


@dataclass(frozen=True)
class Bundle:
    path: Path
    spec: BundleSpec

    @classmethod
    def open(cls, path: Path) -> "Bundle":
        """Read a bundle, and refuse one whose weights or upstream are not those it names."""
        spec_file = path / SPEC_FILE
        try:
            values = json.loads(spec_file.read_bytes())
        except (OSError, ValueError) as error:
            raise InputError(
                f"{spec_file} cannot be read ({error}). Run `dvc pull` or `dvc repro`."
            ) from error
        if values.get("format_version") != FORMAT_VERSION:
            raise InputError(
                f"{spec_file} has format {values.get('format_version')}, and this release reads "
                f"format {FORMAT_VERSION}. Upgrade clinigate."
            )
        bundle = cls(path, parse(BundleSpec, values, source=spec_file))
        for member in bundle.spec.members:
            weights = path / member.weights
            if not weights.is_file() or file_digest(weights) != member.sha256:
                raise InputError(f"{weights} is missing or was changed after training.")
        if bundle.upstream and bundle.upstream.digest != bundle.spec.upstream:
            raise InputError(f"{bundle.upstream.path} is not the model that {path} was built on.")
        return bundle

    @cached_property
    def digest(self) -> str:
        """Covers the weights and the upstream too, since the spec holds their hashes."""
        return value_digest(json.loads((self.path / SPEC_FILE).read_bytes()))

    @cached_property
    def upstream(self) -> "Bundle | None":
        return Bundle.open(self.path / UPSTREAM_FOLDER) if self.spec.upstream else None

    def unseen(self, table: pd.DataFrame) -> pd.DataFrame:
        """For each manifest row (index) and member (column): is the row's group new to it?

        Give the whole manifest, so that a seen image marks all of its patient's images and copies.
        A group that any part of the upstream model saw is new to no member.
        """
        shared = set(self.spec.threshold_seen) | (self.upstream.seen if self.upstream else set())
        members = enumerate(self.spec.members)
        return pd.DataFrame({i: ~_linked(table, shared | set(m.seen)) for i, m in members})

    def seen_rows(self, table: pd.DataFrame) -> pd.Series:
        """For each row of the whole manifest: did any part of the bundle see its group?"""
        return _linked(table, self.seen)

    @property
    def seen(self) -> set[str]:
        own = set(self.spec.threshold_seen).union(*(member.seen for member in self.spec.members))
        return own | self.upstream.seen if self.upstream else own


def seen_keys(table: pd.DataFrame) -> list[str]:
    return list(table["sha256"].str[:_SEEN_DIGITS])


def _linked(table: pd.DataFrame, seen: set[str]) -> pd.Series:
    """The rows whose group has a seen file, or had one before it was changed or removed."""
    files = table.set_index("group").filter(["sha256", "earlier"]).stack().dropna()
    hashes = files.str.split().explode().str[:_SEEN_DIGITS]
    return table["group"].isin(hashes.index[hashes.isin(seen)].get_level_values("group"))
