"""Each change of champion: who, when, from, to, why, and on what evidence."""

from typing import Any

from clinigate.registry.journal import Journal, Moved

_HASHES = ("bundle", "test_data", "policy", "predictions")


def changes(journal: Journal) -> list[dict[str, Any]]:
    judgements = journal.judgements()
    moves = [(entry, entry.event) for entry in journal.entries if isinstance(entry.event, Moved)]
    return [
        {
            "format_version": entry.format_version,
            "model": journal.name,
            "number": number,
            "at": entry.at,
            "by": entry.by,
            "via": move.via,
            "action": move.kind,
            "from": move.replaced,
            "to": move.version,
            "reason": move.reason,
            "evidence": (judged := judgements.get(move.evidence or 0))
            and judged.decision.model_dump() | {"run": judged.run},
        }
        for number, (entry, move) in enumerate(moves, start=1)
    ]


def describe(change: dict[str, Any]) -> str:
    before = f"v{change['from']}" if change["from"] else "none"
    lines = [
        f"{change['model']} #{change['number']}  {change['at']}  {change['action']}: "
        f"{before} -> v{change['to']}  by {change['by']}, via {change['via']}"
    ]
    if change["reason"]:
        lines.append(f"why: {' '.join(change['reason'].split())}")
    if evidence := change["evidence"]:
        rivals = ", ".join(f"v{rival}" for rival in evidence["rivals"]) or "no champion"
        hashes = ", ".join(f"{key.replace('_', ' ')} {evidence[key][:8]}" for key in _HASHES)
        lines.append(f"evidence: {evidence['verdict']} against {rivals}; {hashes}")
    return "\n  ".join(lines)
