"""Group a manifest's images into cases: what gets one prediction."""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from clinigate.data_contracts.manifest import Manifest
from clinigate.errors import InputError
from clinigate.models.backend import Case, Photo


def group_cases(table: pd.DataFrame, columns: Sequence[str]) -> dict[str, list[str]]:
    """Each case's images, under the first of their sorted ids.

    An image that lacks a value in one of `columns` is a case of its own.
    """
    table = table.sort_index()
    keys = table.reindex(columns=list(columns))
    alone = keys.isna().any(axis="columns") | (not columns)
    cases: dict[object, list[str]] = {}
    for image_id, is_alone, key in zip(table.index, alone, keys.to_numpy(), strict=True):
        cases.setdefault(image_id if is_alone else tuple(key), []).append(image_id)
    return {ids[0]: ids for ids in cases.values()}


def first_rows(manifest: Manifest, columns: Sequence[str]) -> Manifest:
    """One row for each case."""
    return manifest.take(list(group_cases(manifest.table, columns)))


def check_cases(manifest: Manifest, columns: Sequence[str], target: str) -> None:
    """Refuse cases that mix patients, which a split could part, or that mix labels."""
    table = manifest.table
    if unknown := [column for column in columns if column not in table]:
        raise InputError(f"`case` names {', '.join(unknown)}, which the dataset does not have.")
    for ids in group_cases(table, columns).values():
        for column, what in (("group", "patients"), (target, f"values of {target}")):
            if len(ids) > 1 and table.loc[ids, column].nunique() > 1:
                raise InputError(
                    f"{', '.join(ids)} form one case but have different {what}. Add a column "
                    "that tells them apart to the model's `case`, or exclude them in the contract."
                )


def read_cases(manifest: Manifest, cases: Mapping[str, list[str]]) -> Iterator[Case]:
    digests = manifest.table["sha256"]
    modalities = manifest.table.get("modality", pd.Series()).dropna()
    for case_id, ids in cases.items():
        photos = (Photo(i, manifest.image(i), digests[i], modalities.get(i)) for i in ids)
        yield Case(case_id, tuple(photos))
