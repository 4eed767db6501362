"""A judgement as MLflow's UI shows it. Its comparison page has only a run's params and metrics."""

import math

from clinigate.evaluation import report
from clinigate.evaluation.card import ModelCard
from clinigate.evaluation.result import Evaluation
from clinigate.evaluation.text import escape_markdown, title
from clinigate.pipelines.decisions import Record, in_experiment
from clinigate.registry.client import Display

_LONGEST_DESCRIPTION = 4000  # MLflow's column holds 5,000 characters


def of(record: Record, evaluation: Evaluation, card: ModelCard) -> Display:
    decision, headline = record.decision, evaluation.headline
    verdict = decision.verdict + (" (experiment)" if in_experiment() else "")
    facts = {
        "verdict": verdict,
        "compared_with": ", ".join(f"v{rival}" for rival in decision.rivals) or "no champion",
        "attempt": record.attempts,
        "test_patients": record.patients,
        "test_data": decision.test_data[:12],
        "policy": decision.policy[:12],
    }
    numbers: dict[str, float] = {}
    for key in evaluation.key_metrics:
        estimate = evaluation.metrics[key]
        numbers |= {key: estimate.value, f"{key}_low": estimate.low, f"{key}_high": estimate.high}
    if (clinics := evaluation.clinics.get(headline)) and clinics.worst:
        facts["worst_clinic"] = clinics.worst
        worst = evaluation.slices["clinic"][clinics.worst]
        numbers[f"{headline}_worst_clinic"] = worst.metrics[headline].value
    return Display(
        facts=facts,
        numbers={key: value for key, value in numbers.items() if math.isfinite(value)},
        description=_description(record, evaluation, verdict)[:_LONGEST_DESCRIPTION],
        tags={"verdict": verdict, "synthetic": str(record.synthetic).lower()},
        report=report.html(evaluation, card, pictures=False),
    )


def _description(record: Record, evaluation: Evaluation, verdict: str) -> str:
    lines = [
        f"Verdict: {verdict}. {title(record.metric)} {record.estimate} on {record.patients:,} "
        f"held-out patients{' of synthetic data' if record.synthetic else ''}.",
        "",
        *(
            "- " + escape_markdown(f"{each.verdict.replace('_', ' ')}: {each.rule}. {each.reason}")
            for each in evaluation.rules
        ),
        "",
        f"Attempt {record.attempts} on this test set. The report is `report.html` among the "
        "source run's artifacts.",
    ]
    return "\n".join(lines)
