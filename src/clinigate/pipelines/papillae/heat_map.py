"""Where a cohort's papillae lie, on a tongue of normalised size and shape."""

from dataclasses import dataclass, field

import numpy as np
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter

from clinigate.pipelines.tongue.geometry import Tongue
from clinigate.pipelines.tongue.objects import Found

ACROSS, ALONG = np.linspace(-1, 1, 41), np.linspace(0, 1.5, 61)
_SAMPLES = 40_000
_SMOOTHING_CELLS = 1.5
_LEAST_SEEN = 0.1  # share of the tongues that must show a cell for it to be drawn


@dataclass
class HeatMap:
    """Sums over the tongues for each cell. Areas are in squared tongue widths."""

    sums: np.ndarray = field(default_factory=lambda: np.zeros((3, len(ALONG) - 1, len(ACROSS) - 1)))
    outlines: list[np.ndarray] = field(default_factory=list)  # half-widths at each of `ALONG`

    def add(self, tongue: Tongue, region: np.ndarray, found: Found) -> None:
        step = max(1, round(np.sqrt(np.count_nonzero(region) / _SAMPLES)))
        surface = np.argwhere(region[::step, ::step])[:, ::-1] * step + 0.5
        weighted = [
            (surface, np.full(len(surface), step**2 / tongue.width**2)),
            (found.centres, None),
            (found.centres, found.table["area"].to_numpy() / tongue.width**2),
        ]
        for total, (points, weights) in zip(self.sums, weighted, strict=True):
            across, along = tongue.normalised(points)
            total += np.histogram2d(along, across, (ALONG, ACROSS), weights=weights)[0]
        left, right = tongue.sides(ALONG * tongue.width)
        shown = tongue.length >= ALONG * tongue.width
        self.outlines.append(np.where(shown, (right - left) / 2 / tongue.width, np.nan))

    def maps(self) -> tuple[np.ndarray, np.ndarray]:
        """Papillae in a square a tenth of the tongue wide, and the share of the surface covered.

        Normalised convolution (Knutsson and Westin, 1993): the smoothed sums are divided by the
        smoothed surface that was seen, so edges and rarely photographed parts are not dimmed.
        """
        surface, count, area = gaussian_filter(
            self.sums, _SMOOTHING_CELLS, mode="constant", axes=(1, 2)
        )
        surface[np.isfinite(self.outlines).mean(axis=0)[1:] < _LEAST_SEEN] = np.nan
        return count / surface / 100, area / surface

    def figure(self) -> Figure:
        half_widths = np.ma.masked_invalid(self.outlines).mean(axis=0).filled(0)
        x, y = np.outer(half_widths, ACROSS), np.outer(ALONG, np.ones_like(ACROSS))
        figure = Figure(figsize=(9, 4.2), layout="constrained")
        titles = ["Papillae per (width / 10)²", "Share of the surface covered"]
        for axes, values, title in zip(figure.subplots(1, 2), self.maps(), titles, strict=True):
            mesh = axes.pcolormesh(x, y, values, cmap="magma", vmin=0, rasterized=True)
            figure.colorbar(mesh, ax=axes)
            axes.set(title=title, aspect="equal", ylim=(0, ALONG[np.isfinite(values[:, 0]).sum()]))
            axes.set(xlabel="Tongue widths from the midline", ylabel="Tongue widths from the tip")
        return figure
