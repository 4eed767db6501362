"""The record of the side that each patient, image and clinic was put on. It only ever grows."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import pandas as pd

from clinigate.data_contracts.tables import read_table, write_table
from clinigate.errors import InputError

FORMAT_VERSION = "1"
RETIRED = "retired"  # a test case that became linked to training: it is never used again
_COLUMNS = ["kind", "key", "value", "fold"]

Key = tuple[str, str]  # `patient`, `image` (its hash), `file` or `clinic`, and its name


@dataclass
class Ledger:
    settings: dict[str, str] = field(default_factory=dict)
    subsets: dict[Key, str] = field(default_factory=dict)
    folds: dict[Key, int] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> Self:
        ledger = cls()
        if not path.exists():
            return ledger
        table = read_table(path, trim=False)
        whole = list(table) == _COLUMNS and len(table) > 0
        if not whole or list(table.iloc[-1, :3]) != ["format", FORMAT_VERSION, str(len(table))]:
            raise InputError(
                f"The split ledger {path} is damaged, edited or of another version. "
                "Restore it with `dvc checkout`."
            )
        for kind, key, value, fold in table.iloc[:-1].itertuples(index=False):
            if kind == "setting":
                ledger.settings[key] = value
                continue
            ledger.subsets[kind, key] = value
            if isinstance(fold, str):
                ledger.folds[kind, key] = int(fold)
        return ledger

    def write(self, path: Path) -> None:
        """The last row gives the number of rows, so that a file cut short is noticed."""
        rows = [("setting", key, value, "") for key, value in sorted(self.settings.items())]
        rows += [
            (*key, subset, str(self.folds.get(key, "")))
            for key, subset in sorted(self.subsets.items())
        ]
        rows.append(("format", FORMAT_VERSION, str(len(rows) + 1), ""))
        write_table(pd.DataFrame(rows, columns=_COLUMNS), path)
