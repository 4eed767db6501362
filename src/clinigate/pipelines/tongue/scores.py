"""The segmentation scores that the papers report, from the predictions that the gate judges."""

import pandas as pd

from clinigate.evaluation.catalog import METRICS
from clinigate.evaluation.run import evaluate_run
from clinigate.pipelines.evidence import evidence, manifest_of
from clinigate.pipelines.project import Model
from clinigate.pipelines.studies import Table


def scores_table(models: list[Model], metrics: list[str]) -> Table:
    rows = []
    for model in models:
        held_out = evidence(model, manifest_of(model))
        found = evaluate_run(model.predictions, held_out, model.entry.target, policy=None).overall
        cells = {METRICS[name].title: str(found.metrics[name]) for name in metrics}
        rows.append({"Model": model.name, "Patients": found.patients} | cells)
    return Table(pd.DataFrame(rows), "Pooled pixels of held-out patients, with 95% intervals.")
