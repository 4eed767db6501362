"""The phantom's patients. Every planted answer is set here; the other modules only draw it."""

from dataclasses import dataclass

import numpy as np

CHILD_AGE = 10
_AGE_BANDS = [(3, CHILD_AGE), (11, 20), (21, 40), (41, 80)]
_AGE_SHARES = [0.25, 0.15, 0.32, 0.28]
_HISTORIES = {"none": 0.92, "hypertension": 0.04, "diabetes": 0.02, "dyslipidemia": 0.02}


@dataclass(frozen=True)
class Patient:
    age: int
    sex: str
    history: str
    covid: bool
    skin: np.ndarray
    mucosa: np.ndarray
    uvula: float  # 0 to 1, its size and redness: the only sign of sex in a throat
    pallor: float  # 0 to 1, of the palate and teeth: a weak sign of age
    coating: float  # 0 to 1, on the tongue: one sign of COVID-19
    opacity: float  # 0 to 1, in the lungs: the other
    papillae: float  # density relative to the cohort's
    prop: float  # bitterness of PROP on the 0 to 100 gLMS scale

    @property
    def taster(self) -> str:
        return "non-taster" if self.prop <= 17 else "medium" if self.prop < 53 else "supertaster"


def random_patient(rng: np.random.Generator) -> Patient:
    youngest, oldest = rng.choice(_AGE_BANDS, p=_AGE_SHARES)
    age = int(rng.integers(youngest, oldest, endpoint=True))
    male, covid = rng.random() < 0.5, rng.random() < 0.45
    maturity = 0 if age <= CHILD_AGE else np.interp(age, [CHILD_AGE, 20], [0.5, 1])
    # Of the patients with COVID-19, 40% show it on the tongue alone and 40% in the lungs alone.
    site = rng.random()
    papillae = rng.normal(-0.13 if male else 0.13, 0.3)
    return Patient(
        age=age,
        sex="M" if male else "F",
        history=str(rng.choice(list(_HISTORIES), p=list(_HISTORIES.values()))),
        covid=covid,
        skin=np.array([226, 178, 150]) * rng.uniform(0.55, 1.02) + rng.normal(0, 1.5, 3),
        mucosa=np.array([204, 112, 116]) + rng.normal(0, 7) + rng.normal(0, 4, 3),
        uvula=_sign(rng, 0.5 + maturity * (0.3 if male else -0.3), 0.14),
        pallor=_sign(rng, 0.2 + age / 130, 0.2),
        coating=_sign(rng, 0.72 if covid and site < 0.6 else 0.2, 0.14),
        opacity=_sign(rng, 0.8 if covid and site > 0.4 else 0.12, 0.14),
        papillae=float(np.exp(papillae)),
        prop=round(100 * _sign(rng, 0.38 + 0.15 * papillae, 0.24), 1),
    )


def _sign(rng: np.random.Generator, mean: float, spread: float) -> float:
    return float(np.clip(rng.normal(mean, spread), 0, 1))
