"""The certified share of points against the radius."""

import numpy as np
from matplotlib.figure import Figure

from lipcli.models.radii import Radii
from lipcli.report.canvas import COLOURS, panels, styled


def radius_figure(radii: Radii, units: str) -> Figure:
    counted = np.sort(radii.radius[radii.counted & (radii.radius > 0)])
    finite = counted[np.isfinite(counted)]
    steps = np.concatenate([[0], finite, [1.05 * finite.max() if len(finite) else 1.0]])
    with styled():
        figure, (axes,) = panels([f"{len(radii.radius)} points"], None)
        shares = (len(counted) - np.searchsorted(counted, steps, "right")) / len(radii.radius)
        axes.step(steps, shares, where="post", color=COLOURS[0])
        axes.set(xlim=(0, steps[-1]), ylim=(0, 1.02), xlabel=f"ℓ2 radius, in {units} units")
        axes.set_ylabel("certified share" if radii.label is None else "certified accuracy")
    return figure
