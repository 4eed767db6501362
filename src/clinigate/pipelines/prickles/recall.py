"""Recall in each zone of the tongue, and precision, for a detector and its ablations."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from clinigate.evaluation.policy import Matching
from clinigate.pipelines.prickles.blobs import AREA_OF_ZONE, AREAS
from clinigate.pipelines.studies import Table
from clinigate.pipelines.tongue.geometry import Partition, Tongue
from clinigate.pipelines.tongue.objects import centres_of


@dataclass(frozen=True)
class Scored:
    """What a model found in one held-out photo."""

    boxes: np.ndarray
    hits: np.ndarray  # indices into `boxes`
    truth: np.ndarray
    recalled: np.ndarray  # indices into `truth`
    tongue: Tongue | None


def recall_table(
    results: dict[str, dict[str, Scored]], partition: Partition, rule: Matching
) -> Table:
    """The paper's Table 4, on the photos that every model was held out from.

    The zones are those of the first model's predicted tongue. Prickles in a photo where it found
    no tongue are in no zone, and count in the total.
    """
    first = next(iter(results.values()))
    images = [image for image in first if all(image in scored for scored in results.values())]
    areas = {image: _areas(first[image], partition) for image in images}
    true = Counter(area for image in images for area in areas[image])
    rows = []
    for title, scored in results.items():
        hits = Counter(area for image in images for area in areas[image][scored[image].recalled])
        found = sum(len(scored[image].boxes) for image in images)
        recalls = {name: _share(hits[area], true[area]) for area, name in AREAS.items()}
        totals = {
            "Recall": _share(hits.total(), true.total()),
            "Precision": _share(hits.total(), found),
        }
        rows.append({"Model": title} | recalls | totals)
    counts = ", ".join(f"{name.lower()} {true[area]:,}" for area, name in AREAS.items())
    caption = (
        f"Recall by zone and in total, at {rule.describe(masks=False)} and each model's own "
        f"threshold. {len(images)} held-out photos with {true.total():,} prickles ({counts})."
    )
    return Table(pd.DataFrame(rows), caption)


def _areas(scored: Scored, partition: Partition) -> np.ndarray:
    if scored.tongue is None:
        return np.full(len(scored.truth), "")
    zones = scored.tongue.zones(centres_of(scored.truth), partition)
    return np.array([AREA_OF_ZONE[zone] for zone in zones], str)


def _share(part: int, total: int) -> float | None:
    return part / total if total else None
