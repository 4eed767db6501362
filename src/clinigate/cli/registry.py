"""The gate in CI, and the registry's commands."""

import json
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()

Model = Annotated[str, typer.Argument(help="NAME, NAME@ALIAS or NAME/VERSION.")]
Models = Annotated[list[str] | None, typer.Argument(help="By default, all.", show_default=False)]
Reason = Annotated[str, typer.Option(help="Why, for the history.", show_default=False)]
Json = Annotated[bool, typer.Option("--json", help="Print JSON alone.")]


@app.command()
def gate(
    models: Models = None,
    summary: Annotated[Path | None, typer.Option(help="Append Markdown to this file.")] = None,
    as_json: Json = False,
) -> None:
    """Exit 1 unless each model's evidence is fresh and passes. Needs only the files in git."""
    from clinigate.pipelines import gate as gating
    from clinigate.pipelines.project import Project
    from clinigate.pipelines.verdicts import print_outcomes

    outcomes = gating.gate(Project.find(), models or [])
    if summary:
        with summary.open("a", encoding="utf-8") as file:
            file.write(gating.markdown(outcomes))
    if as_json:
        typer.echo(json.dumps(gating.to_dict(outcomes), indent=2))
    else:
        print_outcomes(outcomes)
    raise typer.Exit(0 if gating.passed(outcomes) else 1)


@app.command()
def promote(
    model: Model,
    version: Annotated[str | None, typer.Argument(help="By default, the challenger.")] = None,
    reason: Reason = "",
    override: Annotated[
        bool, typer.Option("--override", help="In an emergency, without a pass. Needs --reason.")
    ] = False,
) -> None:
    """Make a version champion, gating it again first if its pass is stale."""
    from clinigate.pipelines import promotion
    from clinigate.pipelines.project import Project

    name, named = promotion.split_reference(model)
    typer.echo(promotion.promote(Project.find(), name, version or named, reason, override=override))


@app.command()
def rollback(
    model: Model,
    version: Annotated[str | None, typer.Argument(help="By default, the one before.")] = None,
    reason: Reason = "",
) -> None:
    """Go back to a former champion. Needs --reason."""
    from clinigate.pipelines import promotion
    from clinigate.pipelines.project import Project

    name, named = promotion.split_reference(model)
    typer.echo(promotion.rollback(Project.find(), name, version or named, reason))


@app.command()
def history(models: Models = None, as_json: Json = False) -> None:
    """List each change of champion: who, when, from, to, why and on what evidence."""
    from clinigate.pipelines.promotion import registered
    from clinigate.registry.history import changes, describe

    registry, names = registered(models)
    found = [change for name in names for change in changes(registry.journal(name))]
    if as_json:
        typer.echo(json.dumps(found, indent=2))
    else:
        typer.echo("\n".join(map(describe, found)) or "No champion has been set yet.")


@app.command()
def audit(models: Models = None) -> None:
    """Exit 1 if artifacts, aliases or the history were changed behind the guard."""
    from clinigate.pipelines.promotion import registered
    from clinigate.registry.audit import audit as faults_of

    registry, names = registered(models)
    if faults := [fault for name in names for fault in faults_of(registry, name)]:
        typer.echo("\n".join(faults))
        raise typer.Exit(1)
    count = sum(len(registry.journal(name).versions) for name in names)
    typer.echo(f"No fault found in {registry.address}. Versions checked: {count}.")


@app.command()
def ui(port: Annotated[int, typer.Option(min=1, max=65535)] = 5000) -> None:
    """Start MLflow's UI on this machine alone, to compare and promote versions."""
    from clinigate.pipelines.project import Project
    from clinigate.registry.client import Registry
    from clinigate.registry.ui import serve

    registry = Registry(Project.find().root)
    if registry.database:
        serve(registry.database, port)
    else:
        typer.echo(f"The registry is shared. Open the UI of the server at {registry.address}.")
