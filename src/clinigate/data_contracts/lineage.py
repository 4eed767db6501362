"""Following photos from run to run, when files are renamed, converted, edited or removed."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from posixpath import basename

import cv2
import numpy as np
import pandas as pd

from clinigate.data_contracts.ledger import Trace
from clinigate.data_contracts.values import loose_id

# Bits of 256. Re-saved and resized photos mostly stay within 15, and two people on one chin rest
# are 30 or more apart.
_FURTHEST_LOOK = 20


def traces_of(table: pd.DataFrame, known: Mapping[str, Trace]) -> tuple[dict[str, Trace], set[str]]:
    """A trace for each hash of `table`. A new file takes the origin of a photo that it replaces.

    Also gives the hashes for which only the file's name says so.
    """
    now = {
        sha256: Trace(
            file=str(image).rpartition(".")[0].casefold(),
            patient=loose_id(patient) if isinstance(patient, str) else "",
            look=known[sha256].look if sha256 in known else look,
            origin=known[sha256].origin if sha256 in known else sha256,
        )
        for image, sha256, patient, look in table[["sha256", "patient_id", "look"]].itertuples()
        if sha256
    }
    new = [sha256 for sha256 in now if sha256 not in known]
    gone = [trace for sha256, trace in known.items() if sha256 not in now]
    if not (new and gone):
        return now, set()
    times = Counter(basename(file) for file in {trace.file for trace in known.values()})
    by_file = {trace.file: trace for trace in sorted(gone, key=lambda trace: trace.present)}
    by_name = {basename(file): by_file[file] for file in by_file if times[basename(file)] == 1}
    looks = _bits([now[sha256] for sha256 in new]), _bits(gone)
    apart, nearest = cv2.batchDistance(*looks, cv2.CV_32S, normType=cv2.NORM_HAMMING, K=1)
    guessed = set()
    for sha256, distance, at in zip(new, apart.ravel(), map(int, nearest.ravel()), strict=True):
        trace = now[sha256]
        namesake = by_file.get(trace.file) or by_name.get(basename(trace.file))
        if distance <= _FURTHEST_LOOK:
            now[sha256] = trace._replace(origin=gone[at].origin)
        elif namesake and len({namesake.patient, trace.patient} - {""}) < 2:  # names get reused
            now[sha256] = trace._replace(origin=namesake.origin)
            guessed.add(sha256)
    return now, guessed


def earlier_hashes(table: pd.DataFrame, traces: Mapping[str, Trace]) -> pd.Series:
    """For each row, the files that are gone and were of its photo or its patient."""
    gone = defaultdict(list)
    for sha256, trace in sorted(traces.items()):
        for link in () if trace.present else filter(None, (trace.origin, trace.patient)):
            gone[link].append(sha256)
    own = (traces.get(sha256) for sha256 in table["sha256"])
    found = [sorted({*gone[each.origin], *gone[each.patient]}) if each else [] for each in own]
    return pd.Series([" ".join(each) or None for each in found], table.index, "str")


def _bits(traces: list[Trace]) -> np.ndarray:
    return np.frombuffer(bytes.fromhex("".join(t.look for t in traces)), "u1").reshape(-1, 32)
