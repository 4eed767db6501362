"""How often intervals hold the truth, and how often rules pass, in seeded simulations.

Test sets are drawn from a population of 200,000 patients with one to six correlated images each,
whose metric is the truth. Run: python benchmarks/interval_coverage.py [TRIALS]
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, ndtri

from clinigate.evaluation.catalog import METRICS
from clinigate.evaluation.confusion import Counts, class_ratios
from clinigate.evaluation.intervals import difference, estimate
from clinigate.evaluation.measures import Cohort, Measure
from clinigate.evaluation.ranking import delong

POPULATION, SIZES = 200_000, (40, 150, 1000)
random = np.random.default_rng(0)
IMAGES = random.integers(1, 7, POPULATION)
FIRST, PATIENT = np.cumsum(IMAGES) - IMAGES, np.repeat(np.arange(POPULATION), IMAGES)
POSITIVE = (random.random(POPULATION) < 0.4)[PATIENT]

Model = Callable[[Cohort], Measure]


def noise() -> np.ndarray:
    """Standard normal, with a correlation of 0.6 between one patient's images."""
    own = random.normal(size=len(PATIENT))
    return np.sqrt(0.6) * random.normal(size=POPULATION)[PATIENT] + np.sqrt(0.4) * own


def ratio_of(name: str, hits: np.ndarray, true: np.ndarray, called: np.ndarray) -> Model:
    images = Counts(hits, true, called)

    def measure(cohort: Cohort) -> Measure:
        patients = images.map(lambda counts: cohort.total(counts[cohort.rows, None]))
        return class_ratios(patients, [name], ["positive"], counted=name != "iou")[name]

    return measure


def ranker(skill: float, luck: np.ndarray) -> Model:
    scores = luck + POSITIVE * np.sqrt(2) * ndtri(skill)
    return lambda cohort: delong(scores[cohort.rows], POSITIVE[cohort.rows], cohort)


def classifier(skill: float, luck: np.ndarray) -> Model:
    called = (luck < ndtri(skill)) == POSITIVE
    return ratio_of("f1", POSITIVE & called, POSITIVE, called)


AREA = np.exp(11 + 0.4 * noise())
OBJECTS = random.poisson(np.exp(2.5 + 0.6 * noise()))


def segmenter(skill: float, luck: np.ndarray) -> Model:
    """Errors are log-normal: a few images are far worse than the rest."""
    wrong = AREA * expit(np.log(1 / skill - 1) + 0.8 * luck - 0.3)
    return ratio_of("iou", AREA - wrong, AREA, AREA - wrong)


def detector(skill: float, luck: np.ndarray) -> Model:
    found = random.binomial(OBJECTS, expit(np.log(skill / (1 - skill)) + luck + 0.4))
    return ratio_of("recall", found, OBJECTS, found)


@dataclass(frozen=True)
class Scenario:
    metric: str
    make: Callable[[float, np.ndarray], Model]
    skill: float


SCENARIOS = [
    *(Scenario("auroc", ranker, skill) for skill in (0.85, 0.97, 0.995)),
    *(Scenario("f1", classifier, skill) for skill in (0.85, 0.98)),
    *(Scenario("iou", segmenter, skill) for skill in (0.80, 0.98)),
    *(Scenario("recall", detector, skill) for skill in (0.85, 0.99)),
]


def drawn(patients: np.ndarray) -> Cohort:
    images = IMAGES[patients]
    numbers = np.repeat(np.arange(len(patients)), images)
    within = np.arange(len(numbers)) - (np.cumsum(images) - images)[numbers]
    return Cohort(FIRST[patients][numbers] + within, numbers, len(patients))


def simulate(scenario: Scenario, trials: int) -> None:
    """The model, an equally good rival and a better one; their errors correlate at 0.8."""
    metric, luck = METRICS[scenario.metric], noise()
    model = scenario.make(scenario.skill, luck)
    equal, better = (
        scenario.make(skill, 0.8 * luck + 0.6 * noise())
        for skill in (scenario.skill, scenario.skill + min(0.03, (1 - scenario.skill) * 0.8))
    )
    everyone = drawn(np.arange(POPULATION))
    truth, lead = model(everyone).value, model(everyone).value - better(everyone).value
    for size in SIZES:
        results = []
        for _ in range(trials):
            cohort = drawn(random.integers(POPULATION, size=size))
            own = estimate(ours := model(cohort), metric)
            gaps = [difference(ours, rival(cohort), metric).low for rival in (better, equal)]
            results.append((own.value, own.low, own.high, *gaps))
        value, low, high, to_better, to_equal = np.array(results).T
        ideal = np.diff(np.quantile(value, [0.025, 0.975]))[0]
        width = np.mean(high - low)
        covered = (low <= truth) & (truth <= high)
        passes = [low >= truth, low >= truth - 0.05, low >= truth - 0.10]
        passes += [to_better >= lead, to_equal >= -0.05]
        print(
            f"| {scenario.metric} | {truth:.3f} | {size:,} | {covered.mean():.1%} "
            f"| {width:.3f} | {width / ideal:.2f} | "
            + " | ".join(f"{passed.mean():.1%}" for passed in passes)
            + " |",
            flush=True,
        )


if __name__ == "__main__":
    print(
        "| Metric | Truth | Patients | Coverage | Width | Width ÷ spread of estimates "
        "| Passes: at the limit | 0.05 above it | 0.10 above it "
        "| Passes against a champion: worse by the margin | equal, margin 0.05 |"
    )
    print("|---" * 11 + "|")
    for each in SCENARIOS:
        simulate(each, int(sys.argv[1]) if sys.argv[1:] else 2000)
