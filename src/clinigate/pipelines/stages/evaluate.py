"""Score a model's predictions, for `dvc metrics` and `dvc plots`."""

from clinigate.evaluation.policy import Policy
from clinigate.evaluation.run import evaluate_run
from clinigate.pipelines.evidence import evidence, manifest_of
from clinigate.pipelines.project import Model


def evaluate(model: Model) -> None:
    policy = Policy.read(model.policy)
    held_out = evidence(model, manifest_of(model))
    evaluation = evaluate_run(model.predictions, held_out, model.entry.target, policy=policy)
    evaluation.write_dvc(model.metrics, model.plots)
