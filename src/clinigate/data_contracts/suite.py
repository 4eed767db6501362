"""A contract's rules on columns and rows, run as a Great Expectations suite."""

import logging
import os
from collections.abc import Iterator
from typing import Any

import pandas as pd

from clinigate.data_contracts.contract import Contract
from clinigate.data_contracts.findings import Fault
from clinigate.errors import InputError

Expectation = dict[str, Any]


def _expectations(contract: Contract) -> Iterator[Expectation]:
    if contract.rows.bounded:
        low, high = (None if n is None else int(n) for n in (contract.rows.min, contract.rows.max))
        yield {"type": "expect_table_row_count_to_be_between", "min_value": low, "max_value": high}
    for name, column in contract.columns.items():
        if column.required:
            yield {"type": "expect_column_values_to_not_be_null", "column": name}
        if column.values:
            kind = "expect_column_values_to_be_in_set"
            yield {"type": kind, "column": name, "value_set": column.values}
        if column.bounded:
            kind = "expect_column_values_to_be_between"
            yield {"type": kind, "column": name, "min_value": column.min, "max_value": column.max}
    yield from contract.expectations


def suite_faults(table: pd.DataFrame, contract: Contract) -> list[Fault]:
    """Run the suite on the rows in use. Great Expectations passes empty columns; this does not."""
    rules = list(_expectations(contract))
    empty = {name for name in table if table[name].isna().all()}
    ruled = dict.fromkeys(rule["column"] for rule in rules if "column" in rule)
    declared = [name for name in contract.columns if name not in ("image", "fold")]
    details = [f"column {name} is missing" for name in [*declared, *ruled] if name not in table]
    details += [f"column {name} is empty" for name in ruled if name in empty]
    faults = [Fault("expectation-failed", detail) for detail in details]
    present = set(table.columns) - empty
    rules = [rule for rule in rules if "column" not in rule or rule["column"] in present]
    for result in _validate(table, rules) if rules else []:
        if not result.success:
            faults += _faults(result, table)
    return faults


def _validate(table: pd.DataFrame, rules: list[Expectation]) -> list[Any]:
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    import great_expectations as gx
    from great_expectations.data_context.types.base import ProgressBarsConfig
    from great_expectations.expectations.registry import get_expectation_impl

    logging.getLogger("great_expectations").setLevel(logging.CRITICAL)
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    stock = []
    for rule in rules:
        arguments = {key: value for key, value in rule.items() if key != "type"}
        try:
            stock.append(get_expectation_impl(rule.get("type", ""))(**arguments))
        except (gx.exceptions.GreatExpectationsError, ValueError, TypeError) as error:
            raise InputError(
                f"The contract's expectation {rule} cannot be used: {error}"
            ) from error
    asset = context.data_sources.add_pandas("dataset").add_dataframe_asset("manifest")
    rows = {"dataframe": table.reset_index()}
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch(rows)
    suite = gx.ExpectationSuite("contract", expectations=stock)
    return list(batch.validate(suite, result_format="COMPLETE").results)


def _faults(result: Any, table: pd.DataFrame) -> list[Fault]:
    config, found = result.expectation_config, result.result
    given = {k: v for k, v in config.kwargs.items() if v is not None and k != "batch_id"}
    subject = given.pop("column", "table")
    words = config.type.removeprefix("expect_").removeprefix("column_").replace("_", " ")
    rule = f"expected {words}" + "".join(f", {key} {value}" for key, value in given.items())
    if not found:
        causes = [each.get("exception_message") for each in _exceptions(result.exception_info)]
        raise InputError(f"The contract's rule on {subject} ({rule}) cannot be run: {causes[0]}")
    if positions := found.get("unexpected_index_list"):
        rows = table.iloc[positions]
        cells = rows[subject].astype(object).fillna("blank") if subject in rows else rows.index
        return [
            Fault("expectation-failed", f"{subject} is {cell}; {rule}", image)
            for image, cell in zip(rows.index, cells, strict=True)
        ]
    return [Fault("expectation-failed", f"{subject}: {rule}; found {found.get('observed_value')}")]


def _exceptions(info: dict[str, Any]) -> list[Any]:
    return [info] if "exception_message" in info else list(info.values())
