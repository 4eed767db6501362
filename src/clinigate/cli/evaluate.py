"""`clinigate evaluate`."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

app = typer.Typer()


@app.command()
def evaluate(
    predictions: Annotated[
        Path, Argument(help="A table of scores, COCO results, masks, or what `predict` wrote.")
    ],
    truth: Annotated[
        Path | None, Option(help="A table of labels, class folders, masks or annotations.")
    ] = None,
    baseline: Annotated[
        Path | None, Option(help="Another model's predictions, to compare.")
    ] = None,
    policy: Annotated[
        Path | None, Option(help="Rules to judge by. Exits with 1 unless all pass.")
    ] = None,
    manifest: Annotated[
        Path | None, Option(help="A table of each image's patient and clinic.")
    ] = None,
    threshold: Annotated[
        float | None, Option(help="The operating point; by default the model's own, or 0.5.")
    ] = None,
    positive: Annotated[str | None, Option(help="The label that `score` is the score of.")] = None,
    target: Annotated[str | None, Option(help="The truth's column or annotation.")] = None,
    matching: Annotated[
        str | None, Option(help="When an object is found: iou[:0.5], box[:0.5] or centre[:PIXELS].")
    ] = None,
    patient_ids: Annotated[
        str | None, Option(help="`per_clinic` if each clinic numbers its own, or `shared`.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the result as JSON.")] = False,
    markdown: Annotated[bool, Option("--markdown", help="Print it for a pull request.")] = False,
    report: Annotated[Path | None, Option(help="Write the report to this HTML file.")] = None,
    pictures: Annotated[
        bool, Option("--pictures", help="Show the worst cases, with their ids, in the report.")
    ] = False,
) -> None:
    """Score anyone's predictions, with intervals that treat a patient as one cluster."""
    from clinigate.evaluation.api import evaluate as run

    evaluation = run(
        predictions,
        truth=truth,
        baseline=baseline,
        policy=policy,
        manifest=manifest,
        threshold=threshold,
        positive=positive,
        target=target,
        matching=matching,
        patient_ids=patient_ids,
        report=report,
        pictures=pictures,
    )
    if as_json:
        typer.echo(json.dumps(evaluation.to_dict(), indent=2, allow_nan=False))
    elif markdown:
        typer.echo(evaluation.markdown(), nl=False)
    else:
        evaluation.print()
    raise typer.Exit(0 if evaluation.verdict in (None, "pass") else 1)
