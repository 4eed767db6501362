"""Changes to a dataset so sweeping that they are likely slips, and would spoil its split."""

from collections.abc import Mapping

import pandas as pd

from clinigate.data_contracts.findings import some
from clinigate.data_contracts.ledger import Ledger, Trace
from clinigate.errors import InputError

_FEW, _SHARE = 5, 0.2  # a change is sweeping past both this many images and this share


def refuse_lost_links(
    table: pd.DataFrame,
    history: pd.Series,
    record: Ledger,
    traces: Mapping[str, Trace],
    guessed: set[str],
) -> None:
    """`history` holds the subsets that each row's group has been in. See also `traces_of`."""
    before = [trace for trace in record.traces.values() if trace.present]
    if any(trace.patient for trace in before) and table["patient_id"].isna().all():
        raise InputError(
            "The data has lost its patient ids, so new photos of test patients would be trained "
            "on. Restore the column, or name it in the contract: "
            "`columns: {patient_id: {from: HEADER}}`."
        )
    origins = {trace.origin for sha256, trace in traces.items() if sha256 not in guessed}
    lost = sum(trace.origin not in origins for trace in before)
    by_name_alone = table["sha256"].isin(guessed) & table["patient_id"].isna()
    unknown = table.index[by_name_alone | (history.map(len) == 0)]
    if _sweeping(min(lost, len(unknown)), len(before)):
        raise InputError(
            f"{lost} photos are gone, and {len(unknown)} unknown ones have come, such as "
            f"{unknown[0]}. If these are edits of those, the test set could be trained on: run "
            "`dvc repro` once with both in the dataset and no id changed, which links them. If "
            "they are others, do the same, or add them as a dataset of a new name."
        )


def refuse_mass_retirement(history: pd.Series, linked_to_training: pd.Series) -> None:
    """`history` holds the subsets that each row has been in."""
    tested = history.map(lambda subsets: "test" in subsets)
    retiring = list(history.index[tested & linked_to_training])
    if _sweeping(len(retiring), int(tested.sum())):
        raise InputError(
            f"{len(retiring)} of the {tested.sum()} test images would be excluded for good, as "
            f"linked to training cases by patient id or as copies: {some(sorted(retiring))}. If "
            "patient ids were dealt out again, restore the old ones or use ids that nobody has "
            "had. If the links are true, exclude these images in the contract."
        )


def _sweeping(changed: int, whole: int) -> bool:
    return changed > max(_FEW, _SHARE * whole)
