"""The HTML report, which is also the model card."""

from importlib.metadata import version

from clinigate.evaluation import figures, text
from clinigate.evaluation.card import ModelCard, patients_table
from clinigate.evaluation.result import Evaluation
from clinigate.pages import picture_uri, render

_SAID = {
    "pass": "Every rule of the policy holds.",
    "fail": "At least one rule is broken.",
    "insufficient": "No rule is shown to be broken, but the evidence does not settle them all.",
}


def html(evaluation: Evaluation, card: ModelCard | None, *, pictures: bool) -> str:
    """One self-contained page. It has no id and no photo unless `pictures` is true."""
    labels = [evaluation.target] if evaluation.task == "classification" else []
    shown, keys = text.shown_metrics(evaluation), evaluation.key_metrics
    worst = evaluation.worst_cases() if pictures else []
    return render(
        "report.html",
        evaluation=evaluation,
        card=card,
        text=text,
        said=_SAID.get(evaluation.verdict or ""),
        forests=figures.forests(evaluation),
        charts=figures.charts(evaluation) + (figures.bland_altman(evaluation) if pictures else []),
        metrics=text.metrics_table(evaluation, shown),
        comparisons=[text.comparison_table(c, shown) for c in evaluation.overall.comparisons],
        slices=[text.slices_table(evaluation, column, keys[:4]) for column in evaluation.slices],
        confusion=_confusion(evaluation),
        patients=card.patients if card else patients_table({"Scored": evaluation.rows}, labels),
        facts=card.facts if card else {"clinigate": version("clinigate")},
        worst=[(p if p is None else picture_uri(p, longest_side=480), note) for p, note in worst],
    )


def _confusion(evaluation: Evaluation) -> text.Table:
    pixels = evaluation.task == "segmentation"
    names = ["background"] * pixels + list(evaluation.classes)
    matrix = [] if evaluation.confusion is None else evaluation.confusion.tolist()
    rows = [[name, *(f"{n:,}" for n in row)] for name, row in zip(names, matrix, strict=False)]
    head = ["True ↓, predicted →", *names]
    return text.Table("Confusion matrix" + " of pixels" * pixels, head, rows)
