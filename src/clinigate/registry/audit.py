"""Find what was changed behind the guard: in the database, or in the stored files."""

from collections.abc import Iterator

from clinigate.errors import RefusedError
from clinigate.registry.client import Registry
from clinigate.registry.journal import CHALLENGER, DamagedJournalError, Journal, Moved


def audit(registry: Registry, name: str) -> list[str]:
    """A sentence for each fault."""
    try:
        journal = registry.journal(name)
    except DamagedJournalError as error:
        return [str(error)]
    if not journal.entries and not journal.aliases:
        return []
    faults = [*_history_faults(journal), *_version_faults(registry, journal)]
    if fault := journal.alias_fault():
        faults.append(fault)
    if journal.aliases.get(CHALLENGER) != max(journal.versions, default=None):
        faults.append(f"The challenger alias of {name} does not name its newest version.")
    return faults


def _history_faults(journal: Journal) -> Iterator[str]:
    replayed = Journal(journal.name)
    for entry in journal.entries:
        last = replayed.entries[-1] if replayed.entries else None
        if (entry.number, entry.previous) != (
            (last.number + 1, last.digest) if last else (1, None)
        ):
            yield f"The history of {journal.name} was altered just before entry {entry.number}."
        if isinstance(entry.event, Moved) and (refusal := replayed.refusal(entry.event)):
            yield (
                f"Entry {entry.number} of {journal.name} made version {entry.event.version} "
                f"champion, although {refusal}."
            )
        replayed.add(entry)


def _version_faults(registry: Registry, journal: Journal) -> Iterator[str]:
    stored = registry.stored_versions(journal.name)
    for version in sorted(stored | set(journal.versions)):
        title = f"Version {version} of {journal.name}"
        if version not in journal.versions:
            yield f"{title} was added behind the guard."
        elif version not in stored:
            yield f"{title} was deleted behind the guard."
        else:
            try:
                with registry.stored(journal, version):
                    pass
            except RefusedError as error:
                yield str(error)
