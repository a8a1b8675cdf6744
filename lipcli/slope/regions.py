"""Where several kinks meet in a point or a line, no box is small enough. Their regions are listed exactly."""

from collections.abc import Callable, Iterator
from fractions import Fraction
from itertools import product

import numpy as np

from lipcli.core.arrays import Array
from lipcli.slope.field import BOUND, CORNERS, centres_and_halves
from lipcli.slope.neurons import Neurons

Inequality = tuple[Fraction, ...]
"""(b, w₁, …, w_d) stands for b + wᵀx > 0."""

_MAX_KINKS, _MAX_DIM, _MAX_INEQUALITIES, _MAX_GROUPS = 10, 5, 400, 8


class _TooLarge(Exception):
    pass


def interior_point(system: set[Inequality]) -> list[Fraction] | None:
    """A solution of strict inequalities that bound every axis, by Fourier–Motzkin elimination."""
    if len(next(iter(system), (0,))) == 1:
        return [] if all(row[0] > 0 for row in system) else None
    above = [tuple(entry / row[-1] for entry in row[:-1]) for row in system if row[-1] > 0]
    below = [tuple(entry / -row[-1] for entry in row[:-1]) for row in system if row[-1] < 0]
    if len(above[0]) == 1:
        above, below = [min(above)], [min(below)]
    if len(above) * len(below) > _MAX_INEQUALITIES:
        raise _TooLarge
    joined = {tuple(a + b for a, b in zip(*pair, strict=True)) for pair in product(above, below)}
    point = interior_point(joined | {row[:-1] for row in system if not row[-1]})
    if point is None:
        return None
    low, high = (
        min(row[0] + sum(map(Fraction.__mul__, row[1:], point)) for row in rows) for rows in (above, below)
    )
    return [*point, (high - low) / 2]


def resolve_jointly(field: Neurons, boxes: Array, bound_of: Callable[[Array], float]) -> tuple[float, Array]:
    """Bound boxes that a few common kinks cross by the steepest region that really exists among them."""
    best = 0.0, field.box.centre
    if field.box.dim > _MAX_DIM or len(boxes) * field.width > 2e7:
        return best
    centre, radius = field.intervals(*centres_and_halves(boxes))
    states = (centre > -radius).astype(np.int8) + (centre >= radius)  # Off, undecided, on.
    pending = np.flatnonzero((states == 1).sum(1) <= _MAX_KINKS)
    for _ in range(_MAX_GROUPS):
        if not len(pending):
            break
        state = states[pending[boxes[pending, BOUND].argmax()]]
        alike = ((states[pending] == state) | (state == 1)).all(1)
        group, pending = pending[alike], pending[~alike]
        try:
            bound, point = next(_regions(field, boxes[group], state, bound_of))
        except _TooLarge:
            continue
        boxes[group, BOUND] = np.minimum(boxes[group, BOUND], bound)
        best = max(best, field.best_of(point[None]), key=lambda found: found[0])
    return best


def _regions(
    field: Neurons, boxes: Array, state: Array, bound_of: Callable[[Array], float]
) -> Iterator[tuple[float, Array]]:
    """The regions in the hull of the boxes, steepest first: a bound and a point of each."""
    dim, undecided = field.box.dim, np.flatnonzero(state == 1)
    low, high = boxes[:, CORNERS : CORNERS + dim].min(0), boxes[:, CORNERS + dim :].max(0)
    walls = np.vstack([np.column_stack([-low, np.eye(dim)]), np.column_stack([high, -np.eye(dim)])])
    planes = np.column_stack([field.layer.offsets[undecided], field.layer.normals[undecided]])
    patterns = np.tile((state == 2).astype(float), (1 << len(undecided), 1))
    patterns[:, undecided] = list(product((0, 1), repeat=len(undecided)))
    bounds = np.array([bound_of(pattern) for pattern in patterns])
    for tried, index in enumerate(np.argsort(-bounds)):
        if tried == 200:
            raise _TooLarge
        rows = np.vstack([walls, planes * (2 * patterns[index, undecided, None] - 1)])
        if (point := interior_point({tuple(map(Fraction, row)) for row in rows.tolist()})) is not None:
            yield float(bounds[index]), np.array(point, float)
