"""The record of the side that each patient, image and clinic was put on. It only ever grows."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

import pandas as pd

from clinigate.data_contracts.tables import read_table, write_table
from clinigate.errors import InputError

FORMAT_VERSION = "1"
RETIRED = "retired"  # a test case that became linked to training: it is never used again

Key = tuple[str, str]  # `patient`, `image` (its hash) or `clinic`, and its name


class Trace(NamedTuple):
    """What tells a photo again once its file has changed."""

    file: str  # its last path, without the suffix
    patient: str
    look: str  # a perceptual hash
    origin: str  # the hash of the photo's first file
    present: bool = True  # at the last run


_COLUMNS = ["kind", "key", "value", "fold", *Trace._fields]


@dataclass
class Ledger:
    settings: dict[str, str] = field(default_factory=dict)
    subsets: dict[Key, str] = field(default_factory=dict)
    folds: dict[Key, int] = field(default_factory=dict)
    traces: dict[str, Trace] = field(default_factory=dict)  # by hash

    @classmethod
    def read(cls, path: Path) -> Self:
        ledger = cls()
        if not path.exists():
            return ledger
        table = read_table(path, trim=False)
        whole = list(table) in (_COLUMNS, _COLUMNS[:4]) and len(table) > 0  # traces are optional
        if not whole or list(table.iloc[-1, :3]) != ["format", FORMAT_VERSION, str(len(table))]:
            raise InputError(
                f"The split ledger {path} is damaged, edited or of another version. "
                "Restore it with `dvc checkout`."
            )
        rows = table.iloc[:-1].reindex(columns=_COLUMNS).fillna("")
        for kind, key, value, fold, *trace, present in rows.itertuples(index=False):
            if kind == "setting":
                ledger.settings[key] = value
                continue
            ledger.subsets[kind, key] = value
            if fold:
                ledger.folds[kind, key] = int(fold)
            if present:
                ledger.traces[key] = Trace._make([*trace, present == "True"])
        return ledger

    def write(self, path: Path) -> None:
        """The last row gives the number of rows, so that a file cut short is noticed."""
        rows = [["setting", *item] for item in sorted(self.settings.items())]
        rows += [
            [*key, subset, *map(str, [self.folds.get(key, ""), *self.traces.get(key[1], ())])]
            for key, subset in sorted(self.subsets.items())
        ]
        rows.append(["format", FORMAT_VERSION, str(len(rows) + 1)])
        write_table(pd.DataFrame([dict(zip(_COLUMNS, row, strict=False)) for row in rows]), path)
