"""Finding the copies among many photos, in time that grows as sorting does."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from clinigate.data_contracts.copies import are_copies
from clinigate.data_contracts.fingerprints import FEATURE
from clinigate.data_contracts.measures import measure_photo
from clinigate.data_contracts.scan import Facts, Measured, Scanner, in_parallel

_SORTINGS = 16
_FURTHEST_CODE = 28  # bits of 128
_FEWEST_VOTES = 3
_SUSPECTS = 3  # for each photo, in each round
_ROUNDS = 4


def copy_groups(root: Path, photos: Mapping[str, Facts], scanner: Scanner) -> list[list[str]]:
    """Groups of copies among scanned photos.

    Each round looks past the copies found so far, so that a large group does not stay in parts.
    """
    files = {facts["key"]: root / image for image, facts in photos.items()}
    features = {key: np.frombuffer(scanner.features(key), FEATURE) for key in sorted(files)}
    keys = list(features)
    links: list[tuple[str, str]] = []
    least: dict[str, str] = {}
    for _ in range(_ROUNDS if len(keys) > 1 else 0):
        groups = np.unique([least.get(key, key) for key in keys], return_inverse=True)[1]
        suspects = [(keys[a], keys[b]) for a, b in _suspects(list(features.values()), groups)]
        if not (confirmed := _confirmed(suspects, features, files, scanner)):
            break
        least = linked(links := links + confirmed)
    members = defaultdict(list)
    for image, facts in photos.items():
        members[least.get(facts["key"], facts["key"])].append(image)
    return sorted(sorted(group) for group in members.values() if len(group) > 1)


def linked(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """For each name in the pairs, the least name that a chain of pairs joins it to."""
    parent: dict[str, str] = {}

    def least(name: str) -> str:
        while parent.setdefault(name, name) != name:
            parent[name] = parent[parent[name]]
            name = parent[name]
        return name

    for a, b in pairs:
        first, second = sorted([least(a), least(b)])
        parent[second] = first
    return {name: least(name) for name in list(parent)}


def _suspects(features: list[np.ndarray], groups: np.ndarray) -> list[tuple[int, int]]:
    """Each feature votes for the photo of its nearest; a rig's features scatter their votes."""
    owner = np.repeat(np.arange(len(features), dtype=np.int32), list(map(len, features)))
    even, odd = (np.concatenate([each[bits] for each in features]) for bits in ("even", "odd"))
    distance, nearest = _nearest(even, odd, groups.astype(np.int32)[owner])
    voters = np.flatnonzero(distance <= _FURTHEST_CODE)
    ballots = owner[voters].astype(np.int64) * len(features) + owner[nearest[voters]]
    pairs, ballot, votes = np.unique(ballots, return_inverse=True, return_counts=True)
    weight = np.bincount(ballot, _FURTHEST_CODE + 4 - distance[voters])[votes >= _FEWEST_VOTES]
    photo, suspect = np.divmod(pairs[votes >= _FEWEST_VOTES], len(features))
    suspect = suspect[np.lexsort((-weight, photo))]
    best = np.arange(len(photo)) - np.searchsorted(photo, photo) < _SUSPECTS
    ordered = np.sort([photo[best], suspect[best]], axis=0).T.tolist()
    return sorted({(a, b) for a, b in ordered})


def _nearest(even: np.ndarray, odd: np.ndarray, group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each code's distance to a near one of another group, and that one's index.

    Similar codes tend to sort side by side under some rotation of their bits (Charikar 2002).
    """
    distance = np.full(len(even), _FURTHEST_CODE + 1, np.uint8)
    nearest = np.zeros(len(even), np.int64)
    index, width = np.arange(len(even), dtype=np.uint64), len(even).bit_length()
    for turn in range(1, 64, 64 // _SORTINGS):
        key = (even << turn | even >> 64 - turn) >> width << width
        order = (np.sort(key | index) & (1 << width) - 1).view(np.int64)
        evens, odds = even[order], odd[order]
        apart = np.bitwise_count(odds[1:] ^ odds[:-1])
        apart = np.minimum(apart, 64 - apart) + np.bitwise_count(evens[1:] ^ evens[:-1])
        near = np.flatnonzero(apart <= _FURTHEST_CODE)
        left, right, apart = order[near], order[near + 1], apart[near]
        others = group[left] != group[right]
        for a, b in ((left, right), (right, left)):
            better = others & (apart < distance[a])
            distance[a[better]], nearest[a[better]] = apart[better], b[better]
    return distance, nearest


def _confirmed(
    suspects: list[tuple[str, str]],
    features: Mapping[str, np.ndarray],
    files: Mapping[str, Path],
    scanner: Scanner,
) -> list[tuple[str, str]]:
    def compare(held: dict[str, bytes | None]) -> bool:
        pictures = (picture or measure_photo(files[key]).picture for key, picture in held.items())
        return are_copies([features[key] for key in held], pictures)

    verdicts = {" ".join(pair): scanner.facts(" ".join(pair)) for pair in suspects}
    new = (pair for pair in suspects if verdicts[" ".join(pair)] is None)
    for batch in in_parallel(compare, ({k: scanner.picture(k) for k in pair} for pair in new)):
        verdicts |= {" ".join(held): verdict for held, verdict in batch}
        scanner.store({" ".join(held): Measured(verdict) for held, verdict in batch})
    return [pair for pair in suspects if verdicts[" ".join(pair)]]
