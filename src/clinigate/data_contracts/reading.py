"""A manifest of loose files, for predicting on them. Nothing is checked."""

import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from clinigate.console import err
from clinigate.data_contracts.cohort import groups
from clinigate.data_contracts.contract import Contract
from clinigate.data_contracts.findings import Finding
from clinigate.data_contracts.images import decode, find_images
from clinigate.data_contracts.layout import image_column, infer_columns
from clinigate.data_contracts.manifest import Manifest
from clinigate.data_contracts.names import Finder
from clinigate.data_contracts.rows import read_rows
from clinigate.data_contracts.scan import in_parallel
from clinigate.data_contracts.tables import read_table
from clinigate.errors import InputError
from clinigate.storage import file_digest


def manifest_of_files(paths: Sequence[Path], table: Path | None = None) -> Manifest:
    """The images at `paths` (files or folders), with their rows of `table`, which may list more.

    One that cannot be decoded is excluded, with the cause.
    """
    files = [
        Path(os.path.normpath(file.absolute()))
        for path in paths
        for file in (find_images(path) if path.is_dir() else [path])
    ]
    if not files:
        raise InputError(f"There are no images in {', '.join(map(str, paths))}.")
    root = Path(os.path.commonpath([file.parent for file in files]))
    images = sorted({file.relative_to(root).as_posix() for file in files})
    rows = _described(table, root, images) if table else read_rows(root, Contract(), images)[0]

    def measure(image: str) -> tuple[int, int, str, str | None]:
        try:
            return *decode(root / image, at_least=1).size, file_digest(root / image), None
        except InputError as error:
            return 0, 0, "", str(error).replace(str(root / image), image)

    measures = [result for batch in in_parallel(measure, images) for _, result in batch]
    rows = rows.join(pd.DataFrame(measures, images, ["width", "height", "sha256", "excluded"]))
    if rows["excluded"].notna().all():
        raise InputError(rows["excluded"].iloc[0])
    return Manifest(root, rows.assign(group=groups(rows, [])))


def readable(images: Manifest) -> Manifest:
    """The images that could be decoded. The others are named on the terminal."""
    for cause in images.table["excluded"].dropna():
        err.print(cause, style="yellow", soft_wrap=True)
    return images.take(images.table["excluded"].isna())


def _described(table: Path, root: Path, images: list[str]) -> pd.DataFrame:
    # Whole paths, so that `b/1.jpg` in the table is never taken for the `1.jpg` of folder `a`.
    top = Path(root.anchor)
    whole = {(root / image).relative_to(top).as_posix(): image for image in images}
    cells = read_table(table)
    columns = infer_columns(cells, image_column(cells, Finder(whole))[1])
    file = Path(os.path.normpath(table.absolute())).relative_to(top).as_posix()
    contract = Contract.model_validate({"table": file, "columns": columns})
    rows, faults = read_rows(top, contract, list(whole))
    for code in ("not-in-table", "repeated-row", "bad-value"):
        if found := [f for f in faults if f.code == code and (not f.image or f.image in whole)]:
            finding = Finding(code, tuple(found))
            raise InputError(f"{table}: {finding.kind.problem}: {'; '.join(finding.lines(5))}")
    return rows.loc[list(whole)].rename(index=whole).drop(columns="_row")
