"""The three kinds of function that a supported model computes."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from lipcli.core.arrays import Array, batches
from lipcli.kernels.activation import Activation
from lipcli.kernels.domain import Box
from lipcli.kernels.radial import Radial
from lipcli.slope.bracket import Bracket, Effort
from lipcli.slope.eigen import rounding_factor, spectral_norms
from lipcli.slope.expansion import ExpansionField
from lipcli.slope.search import Search
from lipcli.slope.supremum import supremum
from lipcli.slope.terms import ManhattanTerm, RadialTerm, Term


@dataclass(frozen=True)
class Scaling:
    """x ↦ factor ∘ x + shift"""

    factor: Array
    shift: Array

    def then(self, other: "Scaling") -> "Scaling":
        return Scaling(self.factor * other.factor, self.shift * other.factor + other.shift)

    def __call__(self, x: Array) -> Array:
        return x * self.factor + self.shift

    def undo(self, x: Array) -> Array:
        return (x - self.shift) / self.factor


@dataclass(frozen=True)
class Rkhs:
    norm: float
    bound: float
    """Eq. 2.1, with an allowance for rounding. Infinite where Lip(φ_k) is."""


@dataclass(frozen=True, kw_only=True)
class Function(ABC):
    """x ↦ readout · features(x) + intercept. No readout stands for the identity."""

    readout: Array | None = None
    intercept: Array | float = 0.0

    @abstractmethod
    def features(self, x: Array) -> Array: ...

    @abstractmethod
    def after(self, scaling: Scaling) -> Self:
        """This function of the scaled input."""

    @abstractmethod
    def bracket(self, domain: Box, effort: Effort) -> Bracket: ...

    def rkhs(self) -> Rkhs | None:
        return None

    def then(self, matrix: Array, intercept: Array | float = 0.0) -> Self:
        readout = matrix if self.readout is None else matrix @ self.readout
        return replace(
            self, readout=readout, intercept=matrix @ (self.intercept + np.zeros(matrix.shape[1])) + intercept
        )

    def evaluate(self, x: Array) -> tuple[Array, Array]:
        """The outputs for each row, and the sums of their terms' sizes, on which their rounding depends."""
        outputs, sizes = [], []
        for rows in batches(len(x), 1 if self.readout is None else self.readout.shape[1], 1 << 20):
            features = self.features(x[rows])
            outputs.append(features if self.readout is None else features @ self.readout.T)
            sizes.append(np.abs(features) if self.readout is None else np.abs(features) @ np.abs(self.readout).T)
        return np.vstack(outputs) + self.intercept, np.vstack(sizes) + np.abs(self.intercept)

    def typical_inputs(self) -> Array | None:
        return None


@dataclass(frozen=True, kw_only=True)
class Linear(Function):
    readout: Array
    kernel_factor: Array | None = None
    """For a machine with the linear kernel, the scaling in front of it."""

    def features(self, x: Array) -> Array:
        return x

    def after(self, scaling: Scaling) -> Self:
        factor = None if self.kernel_factor is None else self.kernel_factor * scaling.factor
        intercept = self.intercept + self.readout @ scaling.shift
        return replace(self, readout=self.readout * scaling.factor, intercept=intercept, kernel_factor=factor)

    def bracket(self, domain: Box, effort: Effort) -> Bracket:
        norm = float(spectral_norms(self.readout))
        upper = norm * rounding_factor(max(self.readout.shape), min(self.readout.shape))
        return Bracket(norm, upper, tuple(domain.nearest.tolist()), "the norm of a linear map")

    def rkhs(self) -> Rkhs | None:
        if self.kernel_factor is None:
            return None
        norm = float(spectral_norms(self.readout / self.kernel_factor))
        allowance = rounding_factor(max(self.readout.shape), min(self.readout.shape))
        return Rkhs(norm, norm * float(np.abs(self.kernel_factor).max()) * allowance)


@dataclass(frozen=True, kw_only=True)
class HiddenLayer(Function):
    weights: Array
    biases: Array
    sigma: Activation
    scale: float = 1.0

    def features(self, x: Array) -> Array:
        return self.scale * self.sigma.value(x @ self.weights.T + self.biases)

    def after(self, scaling: Scaling) -> Self:
        return replace(self, weights=self.weights * scaling.factor, biases=self.biases + self.weights @ scaling.shift)

    def bracket(self, domain: Box, effort: Effort) -> Bracket:
        return supremum(self.weights, self.biases, self.sigma, domain, effort, self.readout).scaled(self.scale)


@dataclass(frozen=True)
class Summand:
    """variance · κ(rates ∘ (x − y)). No kernel stands for exp(−‖·‖₁)."""

    kernel: Radial | None
    rates: Array
    variance: float = 1.0

    def term(self, centres: Array, coefficients: Array) -> Term:
        if self.kernel is None:
            return ManhattanTerm(self.variance, self.rates, centres, coefficients)
        return RadialTerm(self.kernel, self.variance, self.rates, centres, coefficients)


@dataclass(frozen=True, kw_only=True)
class Expansion(Function):
    """The features are k(x, centre), where k is the sum of the summands and a constant."""

    readout: Array
    centres: Array
    summands: tuple[Summand, ...]
    constant: float = 0.0

    @cached_property
    def _kernel(self) -> list[Term]:
        return [summand.term(self.centres, np.ones((len(self.centres), 1))) for summand in self.summands]

    @cached_property
    def _terms(self) -> list[Term]:
        used = self.readout.any(0)
        return [each.term(self.centres[used], self.readout.T[used]) for each in self.summands] if used.any() else []

    def features(self, x: Array) -> Array:
        total = np.full((len(x), len(self.centres)), self.constant)
        for term in self._kernel if len(self.centres) else []:
            total += term.variance * term.values(term.scaled(x))
        return total

    def after(self, scaling: Scaling) -> Self:
        summands = tuple(replace(each, rates=each.rates * np.abs(scaling.factor)) for each in self.summands)
        return replace(self, centres=scaling.undo(self.centres), summands=summands)

    def typical_inputs(self) -> Array | None:
        if not self.summands or not len(self.centres):
            return None
        generator, lengths = np.random.default_rng(0), 1 / self.summands[0].rates
        chosen = self.centres[generator.integers(len(self.centres), size=32)]
        return chosen + generator.uniform(-1, 1, chosen.shape) * lengths / len(lengths)

    def bracket(self, domain: Box, effort: Effort) -> Bracket:
        if not self._terms:
            return Bracket(0.0, 0.0, tuple(domain.nearest.tolist()), "a constant function")
        return Search(ExpansionField(self._terms, domain), effort, ceiling="Eq. 2.1 or the terms' own slopes").run(
            len(self.centres)
        )

    def rkhs(self) -> Rkhs:
        total = self.readout.sum(1)
        gram = self.constant * np.outer(total, total) + sum(term.gram for term in self._terms)
        square = max(float(np.linalg.eigvalsh(gram)[-1]), 0.0)
        if any(math.isinf(term.lipschitz) for term in self._terms):
            return Rkhs(math.sqrt(square), math.inf)
        # Theorem 4.1 for a sum, whose second moments add axis by axis.
        moments = sum((term.lipschitz * term.rates / term.rates.max()) ** 2 for term in self._terms)
        error = sum(term.gram_error for term in self._terms)
        return Rkhs(math.sqrt(square), math.sqrt((square + error) * np.max(moments)) * (1 + 1e-12))
