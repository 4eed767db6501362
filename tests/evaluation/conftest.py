import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, ndtri


@pytest.fixture
def cohort():
    """Make a table of scores with a given true AUROC, and two correlated images a patient."""

    def make(patients=120, auroc=0.88, clinics=("north", "south"), seed=0):
        random, of = np.random.default_rng(seed), np.repeat(np.arange(patients), 2)
        label = of // len(clinics) % 2
        luck = (random.normal(size=patients)[of] + random.normal(size=len(of))) / np.sqrt(2)
        apart = np.sqrt(2) * ndtri(auroc)
        return pd.DataFrame(
            {
                "id": [f"photo{row}.jpg" for row in range(len(of))],
                "label": label,
                "score": expit(luck + apart * (label - 0.5)).round(6),
                "patient_id": [f"MRN{patient:04}" for patient in of],
                "clinic": np.array(clinics)[of % len(clinics)],
                "age": random.integers(5, 80, patients)[of],
            }
        )

    return make
