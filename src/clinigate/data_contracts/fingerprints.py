"""A photo's fingerprint."""

import numpy as np

SIDE = 256


def fingerprint(grey: np.ndarray) -> bytes:
    return b""
