"""A policy's rules, judged on the evidence. Whatever is unknown counts against the model."""

from dataclasses import replace
from math import ceil, floor, isnan, log10

from clinigate.data_contracts.tables import header
from clinigate.evaluation.catalog import METRICS
from clinigate.evaluation.intervals import Estimate
from clinigate.evaluation.policy import Policy, Rule
from clinigate.evaluation.result import Evaluation, Group, Judgement, worst_of

_ROUNDING = 1e-12
_MOST_PATIENTS = 1_000_000


def judge(evaluation: Evaluation, policy: Policy) -> list[Judgement]:
    judgements = [_judge(rule, evaluation, policy.min_patients) for rule in policy.rules]
    limited = any(r.metric == "no_answer_rate" and r.at_most is not None for r in policy.rules)
    rate = evaluation.metrics["no_answer_rate"]
    if evaluation.task == "classification" and rate.value > 0 and not limited:
        reason = (
            "The other metrics leave out the cases without an answer, and the policy sets no "
            "limit on them. Add a rule such as {metric: no_answer_rate, at_most: 0.1}."
        )
        judgements.append(
            Judgement(Rule(metric="no_answer_rate", at_most=0), "insufficient", reason, rate)
        )
    return judgements


def _judge(rule: Rule, evaluation: Evaluation, fewest: int) -> Judgement:
    if rule.paired and not evaluation.overall.comparisons:
        return Judgement(rule, "not_applicable", "There is no champion to compare with.")
    if rule.judge == "new_clinic":
        expected = evaluation.clinics[rule.key].new_clinic
        return replace(_check(rule, expected, "At a new clinic: ", 0, 0), more_patients=None)
    if not rule.each:
        return _in_group(rule, evaluation.overall, "", fewest)
    groups = evaluation.slices[header(rule.each)]
    each = {name: _in_group(rule, group, f"{name}: ", fewest) for name, group in groups.items()}
    worst = _worst(list(each.values()))
    passed = sum(judgement.verdict == "pass" for judgement in each.values())
    needed = [j.more_patients for j in each.values() if j.verdict != "pass"]
    return replace(
        worst,
        reason=f"Holds in {passed} of {len(each)}. The worst is {worst.reason}",
        more_patients=sum(filter(None, needed)) if needed and all(needed) else None,
        slices={name: judgement.verdict for name, judgement in each.items()},
    )


def _in_group(rule: Rule, group: Group, place: str, fewest: int) -> Judgement:
    if not rule.paired:
        return _check(rule, group.metrics[rule.key], place, group.patients, fewest)
    return _worst(
        [
            _check(
                rule,
                each.differences.get(rule.key, Estimate(reason="needs cases that both can score")),
                f"{place}Against {each.name}: ",
                each.patients,
                fewest,
            )
            for each in group.comparisons
        ]
    )


def _check(rule: Rule, estimate: Estimate, place: str, patients: int, fewest: int) -> Judgement:
    if patients < fewest:
        reason = f"{place}too few patients; it has {patients} and needs {fewest}."
        return Judgement(rule, "insufficient", reason, estimate, fewest - patients)
    if not estimate.defined:
        return Judgement(rule, "insufficient", f"{place}undefined; it {estimate.reason}.", estimate)
    if isnan(estimate.low) or estimate.grain >= 0.5:
        reason = f"{place}{estimate} rests on one or two patients."
        return Judgement(rule, "insufficient", reason, estimate)
    margin = _margin(rule, estimate.value)
    ends = sorted(_margin(rule, end) for end in (estimate.low, estimate.high))
    worst, best = (margin, margin) if rule.judge == "estimate" else ends
    limit, side = f"{_limit(rule):zg}", "below" if _sign(rule) > 0 else "above"
    if worst >= -_ROUNDING:
        return Judgement(rule, "pass", f"{place}{estimate} is not {side} {limit}.", estimate)
    if best < 0:
        return Judgement(rule, "fail", f"{place}{estimate} is {side} {limit}.", estimate)
    more = _more_patients(patients, margin, worst if margin > 0 else best)
    reason = f"{place}{estimate} straddles {limit}."
    if more:
        outcome = "" if margin > 0 else ", most likely as a fail"
        reason += f" About {more:,} more patients would settle it{outcome}."
    return Judgement(rule, "insufficient", reason, estimate, more)


def _more_patients(patients: int, margin: float, bound: float) -> int | None:
    """An interval narrows as 1/√n; this many would bring its bound to the limit."""
    if not (patients and margin):
        return None
    more = max(patients * ((1 - bound / margin) ** 2 - 1), 1)
    unit = 10 ** max(floor(log10(more)) - 1, 0)
    return ceil(more / unit) * unit if more < _MOST_PATIENTS else None


def _worst(judgements: list[Judgement]) -> Judgement:
    verdict = worst_of([judgement.verdict for judgement in judgements])
    return min(
        (judgement for judgement in judgements if judgement.verdict == verdict),
        key=lambda j: _margin(j.rule, j.estimate.value) if j.estimate.defined else -float("inf"),
    )


def _sign(rule: Rule) -> int:
    """1 if the rule wants a high value, and −1 if a low one."""
    wants_high = METRICS[rule.metric].better == "higher" if rule.paired else rule.at_most is None
    return 1 if wants_high else -1


def _limit(rule: Rule) -> float:
    return -_sign(rule) * rule.limit if rule.paired else rule.limit


def _margin(rule: Rule, value: float) -> float:
    return _sign(rule) * (value - _limit(rule))
