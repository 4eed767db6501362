"""Resizing, and the random changes of pose and camera that training images go through."""

import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from mmengine.registry import TRANSFORMS

# The training loop seeds NumPy's global generator at each step, so that resuming is exact.
uniform = np.random.uniform
_LEVELS = np.linspace(0, 1, 256)[:, None]
_GREY = np.full((3, 3), 1 / 3)
_HUE_TURN = np.cross(np.eye(3), np.full(3, 3**-0.5))  # a small rotation about the grey axis


def resize(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """To (width, height): averaged when shrinking, interpolated when growing."""
    shrinking = size[0] * size[1] < pixels.shape[0] * pixels.shape[1]
    method = cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR
    return cv2.resize(pixels, size, interpolation=method)


def generator() -> np.random.Generator:
    return np.random.default_rng(int(uniform(0, 2**32)))


def log_uniform(low: float, high: float) -> float:
    return math.exp(uniform(math.log(low), math.log(high)))


def random_pose(
    *,
    zoom: Sequence[float] = (1, 1),
    stretch: float = 1,
    rotate: float = 0,
    shear: float = 0,
    mirrors: Sequence[str] = (),
) -> np.ndarray:
    """A random 2 x 2 map of (x, y). Angles are in degrees, and go either way."""
    angle, slant = np.radians([uniform(-rotate, rotate), uniform(-shear, shear)])
    aspect = log_uniform(1 / stretch, stretch) ** 0.5
    signs = [-1 if m in mirrors and uniform() < 0.5 else 1 for m in ("horizontal", "vertical")]
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    scale = log_uniform(*zoom) * np.diag([aspect, 1 / aspect]) * signs
    return turn @ np.array([[1, np.tan(slant)], [0, 1]]) @ scale


@TRANSFORMS.register_module()
class RandomCamera:
    """The same scene by another camera and lamp. It treats the three channels alike."""

    def __init__(self, strength: float = 1, prob: float = 0.8) -> None:
        self.strength, self.prob = strength, prob

    def __call__(self, results: dict[str, Any]) -> dict[str, Any]:
        if uniform() >= self.prob:
            return results
        pixels = self._colour(self._light(results["img"]))
        if uniform() < 0.3:  # softer or sharper
            blurred = cv2.GaussianBlur(pixels, (0, 0), uniform(0.5, 1.5))
            amount = self.strength * uniform(-1, 1)
            pixels = cv2.addWeighted(pixels, 1 - amount, blurred, amount, 0)
        if uniform() < 0.2:
            noise = generator().normal(0, 6 * self.strength * uniform(), pixels.shape)
            pixels = np.clip(pixels + noise, 0, 255).astype(np.uint8)
        return results | {"img": pixels}

    def _factor(self, most: float) -> float:
        return log_uniform(1 / most, most) ** self.strength

    def _light(self, pixels: np.ndarray) -> np.ndarray:
        gains = np.array([[self._factor(1.25) for _ in range(3)] for _ in range(3)], np.float32)
        field = cv2.resize(gains, pixels.shape[1::-1], interpolation=cv2.INTER_LINEAR)
        return cv2.multiply(pixels, cv2.merge([field] * 3), dtype=cv2.CV_8U)

    def _colour(self, pixels: np.ndarray) -> np.ndarray:
        saturation = self._factor(1.8)
        hue = self.strength * uniform(-0.2, 0.2) * _HUE_TURN
        pixels = cv2.transform(pixels, _GREY + saturation * (np.eye(3) - _GREY + hue))
        # Exposure stops short of burning out the average pixel.
        middle = np.mean(cv2.mean(pixels)[:3]) / 255
        exposure = min(self._factor(2), 0.75 / max(middle, 0.01))
        gains = exposure * np.array([self._factor(1.15) for _ in range(3)])
        gamma = self._factor(1.4)
        curve = (_LEVELS * gains) ** gamma
        pivot = (middle * exposure) ** gamma
        curve = pivot + (curve - pivot) * self._factor(1.35)
        return cv2.LUT(pixels, np.clip(curve * 255, 0, 255).round().astype(np.uint8)[None])
