"""The slope of a layer without a readout: √λmax G(x), with G(x) = Σ σ′(uᵢ)² wᵢwᵢᵀ.

On a box each σ′² lies below a line in u. So G lies below a matrix that is affine in x, whose largest
eigenvalue is convex and peaks at a vertex.
"""

import math
from functools import cache, cached_property
from itertools import combinations_with_replacement

import numpy as np

from lipcli.core.arrays import Array, batches
from lipcli.core.jit import compiled, inlined
from lipcli.core.simd import SINE_ERROR, double_angle, fma
from lipcli.kernels.activations import Cos, Hinge
from lipcli.kernels.domain import Box
from lipcli.slope.eigen import MAX_SMALL_DIM, largest_eigenvalue, packed, rounding_factor, spectral_norms
from lipcli.slope.field import BOUND, centres_and_halves
from lipcli.slope.layer import Layer, proportional_rows
from lipcli.slope.neurons import Neurons
from lipcli.slope.search import LOW_DIM

_MAX_PRODUCTS = 4e7


@cache
def triangle(dim: int) -> tuple[Array, Array]:
    rows, columns = np.tril_indices(dim)
    return rows, columns


@cache
def _cubics(dim: int) -> tuple[Array, Array]:
    """The distinct products wᵢwⱼwₖ, and the place among them of each axis times each packed entry."""
    places = {triple: n for n, triple in enumerate(combinations_with_replacement(range(dim), 3))}
    pairs = list(zip(*triangle(dim), strict=True))
    return np.array(list(places)).T, np.array(
        [[places[*sorted((k, *pair))] for pair in pairs] for k in range(dim)]
    )


class Gram(Neurons):
    def __init__(self, layer: Layer, box: Box, domain: Box) -> None:
        super().__init__(layer, box, domain)
        dim = self.directions
        self.allowance = rounding_factor(self.width + layer.absorbed, dim)
        products = math.comb(dim + 1, 2) + math.comb(dim + 2, 3)
        self.box_cost = 100 + 20 * dim**2 + self.width * ((0.8 if self.special else 30) + products / 30)
        affordable = dim <= MAX_SMALL_DIM and (dim <= 3 or self.width * products <= _MAX_PRODUCTS)
        if not affordable or (not self.special and math.isinf(layer.sigma.lipschitz)):
            self.box_cost = math.inf

    @cached_property
    def squares(self) -> Array:
        """The packed entries of each wwᵀ."""
        first, second = triangle(self.directions)
        return np.ascontiguousarray(self.layer.rows[:, first] * self.layer.rows[:, second])

    @cached_property
    def packed_base(self) -> Array:
        base = self.layer.base
        return np.zeros(self.squares.shape[1]) if base is None else base[triangle(self.directions)]

    @cached_property
    def _cubes(self) -> Array:
        first, second, third = _cubics(self.directions)[0]
        return self.layer.normals[:, first] * self.layer.rows[:, second] * self.layer.rows[:, third]

    @cached_property
    def _planes(self) -> Array:
        """The normals, offsets and rounding errors, each contiguous across the neurons."""
        return np.vstack([self.layer.normals.T, self.layer.offsets, self.rounding]).copy()

    def _norm(self, slopes: Array) -> float:
        """√λmax G for these values of σ′."""
        jacobian = self.layer.rows * slopes[:, None]
        if self.layer.base is None or not self.layer.base.any():
            return float(spectral_norms(jacobian[slopes != 0])) if slopes.any() else 0.0
        return math.sqrt(max(0.0, np.linalg.eigvalsh(self.layer.base + jacobian.T @ jacobian)[-1]))

    def slope(self, points: Array) -> Array:
        sigma, dim, slopes = self.layer.sigma, self.directions, np.empty(len(points))
        for rows in batches(len(points), self.width):
            derivatives = sigma.derivative(self.preactivations(points[rows]))
            if dim > MAX_SMALL_DIM or self.width * dim**2 > _MAX_PRODUCTS:
                slopes[rows] = [self._norm(each) for each in derivatives]
            else:
                slopes[rows] = _roots(derivatives**2 @ self.squares + self.packed_base, dim)
        return slopes

    def spectral_bound(self, region: Box) -> float:
        least, greatest = self.slope_ranges(region)
        steepest = np.maximum(-least, greatest)
        if not self.special and np.isinf(steepest).any():
            return math.inf
        if isinstance(self.layer.sigma, Cos) and (joint := self._joint_amplitudes()) is not None:
            return min(self._norm(steepest), self._norm(joint)) * self.allowance
        return self._norm(steepest) * self.allowance

    def _joint_amplitudes(self) -> Array | None:
        """Cosines that share ±w add as Σ sin²(u + bᵢ) ≤ (n + |Σ e^(2ibᵢ)|)/2, which is exact for a sine and cosine."""
        if (repeats := proportional_rows(self.layer.normals)) is None:
            return None
        leaders, signs = repeats[0], np.sign(repeats[1])
        same = (self.layer.normals == self.layer.normals[leaders] * signs[:, None]).all(1)
        leaders, angles = np.where(same, leaders, np.arange(self.width)), 2 * signs * self.layer.offsets
        count, real, imaginary = (
            np.bincount(leaders, each, self.width) for each in (None, np.cos(angles), np.sin(angles))
        )
        return np.sqrt((count + np.hypot(real, imaginary)) / 2)

    def _lines(self, centres: Array, halves: Array) -> tuple[Array, Array]:
        """Heights and tilts with σ′(u(centre) + t)² ≤ height + tilt·t on each box."""
        sigma = self.layer.sigma
        if self.special:
            return _special_lines(self._planes, centres, halves, isinstance(sigma, Hinge))
        centre, radius = self.intervals(centres, halves)
        middle, tilt, error = sigma.enclose(centre, radius)
        swing, error = np.abs(tilt) * radius, error + np.abs(tilt) * self.rounding
        return middle**2 + swing**2 + error * (2 * (np.abs(middle) + swing) + error), 2 * middle * tilt

    def bound(self, boxes: Array, family: int, floor: float) -> tuple[float, Array, float]:
        centres, halves = centres_and_halves(boxes)
        places = _cubics(self.directions)[1]
        constant, linear = (
            np.empty((len(boxes), places.shape[1])),
            np.empty((len(boxes), self._cubes.shape[1])),
        )
        for rows in batches(len(boxes), self.width, 1 << 15):
            heights, tilts = self._lines(centres[rows], halves[rows])
            np.dot(heights, self.squares, out=constant[rows])
            np.dot(tilts, self._cubes, out=linear[rows])
        corners = _affine_bounds(boxes, constant + self.packed_base, linear, places, halves, self.allowance)
        points = np.clip(centres + corners * halves, self.box.low, self.box.high)
        return *self.most_promising(boxes, points, floor), len(boxes) * self.box_cost


@compiled
def _roots(matrices: Array, dim: int) -> Array:
    roots, scratch = np.empty(len(matrices)), np.empty((dim + 2, dim))
    for row in range(len(matrices)):
        roots[row] = math.sqrt(max(largest_eigenvalue(matrices[row], dim, scratch), 0.0))
    return roots


@inlined
def _cosine_line(centre: float, radius: float, rounding: float) -> tuple[float, float]:
    """sin² has second derivative 2cos 2u, and only its convex part needs a remainder."""
    cosine, sine = double_angle(centre * (1 / math.pi))
    height = 0.5 - 0.5 * cosine + radius * radius * min(max(fma(radius, 2 / 3, cosine), 0.0), 1.0)
    height += SINE_ERROR + 2 * rounding
    return (height, sine) if height < 1 and radius < 1 else (1.0, 0.0)


@inlined
def _step_line(centre: float, radius: float) -> tuple[float, float]:
    """A neuron that is mostly off lies below the chord from (low, 0) to (0, 1)."""
    tilt = 1 / (radius - centre) if -radius < centre < -0.1 * radius else 0.0
    return (1.0 if centre >= -0.1 * radius else radius * tilt), tilt


@compiled
def _special_lines(planes: Array, centres: Array, halves: Array, hinge: bool) -> tuple[Array, Array]:
    dim, width = centres.shape[1], planes.shape[1]
    heights, tilts = np.empty((len(centres), width)), np.empty((len(centres), width))
    for box in range(len(centres)):
        u, radius = heights[box], tilts[box]
        for i in range(width):
            u[i], radius[i] = planes[dim, i], planes[dim + 1, i]
        for k in range(dim):
            centre, half = centres[box, k], halves[box, k]
            for i in range(width):
                u[i], radius[i] = fma(planes[k, i], centre, u[i]), fma(abs(planes[k, i]), half, radius[i])
        if hinge:
            for i in range(width):
                u[i], radius[i] = _step_line(u[i], radius[i])
        else:
            for i in range(width):
                u[i], radius[i] = _cosine_line(u[i], radius[i], planes[dim + 1, i])
    return heights, tilts


@compiled
def _affine_bounds(
    boxes: Array, constant: Array, linear: Array, places: Array, halves: Array, allowance: float
) -> Array:
    """Bound √λmax(A + Σ tₖAₖ) over |tₖ| ≤ halfₖ. Return the signs of the vertex where it peaks, if known."""
    dim, entries = places.shape
    corners, scratch = np.zeros((len(boxes), dim)), np.empty((dim + 2, dim))
    matrix, term = np.empty(entries), np.empty((dim, dim))
    for box in range(len(boxes)):
        largest = 0.0
        for vertex in range(1 << dim if dim <= LOW_DIM else 1):
            for entry in range(entries):
                matrix[entry] = constant[box, entry]
            for k in range(dim):
                if dim <= LOW_DIM:
                    step = halves[box, k] if vertex >> k & 1 else -halves[box, k]
                    for entry in range(entries):
                        matrix[entry] += step * linear[box, places[k, entry]]
                    continue
                # Too many vertices: ±Aₖ ⪯ (Aₖ²/s + s·I)/2 for any s > 0, here a typical eigenvalue.
                size = 1e-300
                for i in range(dim):
                    for j in range(dim):
                        term[i, j] = halves[box, k] * linear[box, places[k, packed(i, j)]]
                        size += term[i, j] ** 2
                size = math.sqrt(size / dim)
                for i in range(dim):
                    matrix[packed(i, i)] += size / 2
                    for j in range(i + 1):
                        total = 0.0
                        for n in range(dim):
                            total += term[i, n] * term[j, n]
                        matrix[packed(i, j)] += total * (0.5 / size)
            value = largest_eigenvalue(matrix, dim, scratch)
            if not value <= largest:
                largest = value if value == value else np.inf
                for k in range(dim if dim <= LOW_DIM else 0):
                    corners[box, k] = 1.0 if vertex >> k & 1 else -1.0
        boxes[box, BOUND] = min(boxes[box, BOUND], math.sqrt(largest) * allowance)
    return corners
