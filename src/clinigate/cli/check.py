"""`clinigate check`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from clinigate.errors import InputError

app = typer.Typer()


@app.command()
def check(
    path: Annotated[Path, typer.Argument(help="A folder, a table, or a project's dataset.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False,
    report: Annotated[
        Path | None, typer.Option(help="Write the findings, with thumbnails, to this HTML file.")
    ] = None,
    contract: Annotated[
        Path | None, typer.Option(help="Check against this contract, not the project's.")
    ] = None,
) -> None:
    """Check a dataset for faults, duplicates and leaks. Exits with 1 if it finds an error."""
    from clinigate.data_contracts.check import check as run
    from clinigate.data_contracts.contract import Contract
    from clinigate.data_contracts.scan import user_cache
    from clinigate.settings import load
    from clinigate.storage import write_text

    if report and report.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report takes an .html file, not {report}.")
    path, own_contract = _in_project(path)
    contract = contract or own_contract
    result = run(path, load(Contract, contract) if contract else None, user_cache())
    if report:
        write_text(report, result.html())
    if as_json:
        typer.echo(json.dumps(result.to_dict(), indent=2))
    else:
        result.print()
    raise typer.Exit(0 if result.passed else 1)


def _in_project(path: Path) -> tuple[Path, Path | None]:
    """The data and contract of the project's dataset that has this name or path, if any."""
    from clinigate.pipelines.project import Project, root_above

    for start, by_name in ((Path.cwd(), True), (path.resolve(), False)):
        if not (root := root_above(start)):
            continue
        project = Project.open(root)
        for dataset in project.datasets.values():
            data = project.root / dataset.entry.path
            if data.resolve() == path.resolve() or (by_name and dataset.name == str(path)):
                return data, dataset.contract
    return path, None
