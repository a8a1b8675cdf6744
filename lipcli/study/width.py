"""How many features keep Lip(θ_N) within a margin of Lip(φ_k)."""

import math
from dataclasses import dataclass, replace

import numpy as np

from lipcli.config.study import MAX_N, MAX_WEIGHTS, Study
from lipcli.core.arrays import Array
from lipcli.core.errors import InputError, LipcliError, UnknownConstant
from lipcli.study.cost import nominal_seconds
from lipcli.study.limit import LimitLaw, is_asymptotic, is_climbed
from lipcli.study.quantiles import quantile
from lipcli.study.runner import Progress, Runner, missing_tasks
from lipcli.study.store import open_store

DEFAULT_SECONDS = 20.0
_FEWEST_REALIZATIONS = 200


@dataclass(frozen=True)
class Width:
    N: int | None
    """None if no width will do, or none within reach. `method` then says why."""
    method: str
    margin: float
    delta: float
    lipschitz: float
    coverage: float | None = None
    """The share of simulated maps within the margin, at the width `simulated_at`."""
    realizations: int | None = None
    simulated_at: int | None = None
    c: float | None = None
    """The limit law's constant in t_N ≈ c/√N."""

    @property
    def coverage_error(self) -> float | None:
        return math.sqrt(self.delta * (1 - self.delta) / self.realizations) if self.realizations else None


class WidthSearch:
    """`seconds` is nominal work for one simulation, so the answer does not depend on the machine."""

    def __init__(self, study: Study, margin: float, seconds: float, workers: int, progress: Progress | None) -> None:
        if len(study.delta) > 1:
            raise InputError("width takes one level", "delta")
        self.study, self.margin, self.delta, self.seconds = study, margin, study.delta[0], seconds
        self.workers, self.progress = workers, progress
        self.lipschitz = study.kernel.exact(study.box).lipschitz
        self.target, self.caveat = (1 + margin) * self.lipschitz, ""
        self.c: float | None = None
        # Enough to see some failures at this level.
        self.fewest = min(study.realizations, max(_FEWEST_REALIZATIONS, math.ceil(5 / (1 - self.delta))))
        self.largest = MAX_N if study.streamed or study.constant_gram else MAX_WEIGHTS // study.dim // 2 * 2
        self.floor = self.lipschitz * (math.sqrt(2) if study.constant_gram and not study.paired else 1)

    def answer(self) -> Width:
        if math.isinf(self.lipschitz):
            return self._result(
                None,
                "Lip(φ_k) is infinite and Lip(θ_N) grows without bound. A smoother kernel, such as matern with "
                "nu above 1, has a width; or draw one map and certify it",
            )
        if self.target <= self.floor:
            return self._result(
                None,
                "on all of ℝᵈ the phases align somewhere, so Lip(θ_N) tends to √2·Lip(φ_k). Paired features, "
                "a bounded domain or a margin above 0.4143 would work",
            )
        if is_climbed(self.study) and self.study.neurons.tail_index > 4:
            return self._by_rescaling(None)  # There a pilot run is the better guide.
        try:
            law = LimitLaw(self.study)
        except UnknownConstant:
            return self._by_ladder(None) if self.study.neurons.tail_index <= 4 else self._by_rescaling(None)
        self.c, guess = law.constant(self.delta), self._solve(law)
        return self._by_ladder(guess) if is_asymptotic(self.study) or guess < 100 else self._by_rescaling(guess)

    def _rounded(self, width: float) -> int:
        """Up, to three figures and to a whole number of pairs."""
        unit = max(10 ** (int(math.log10(max(width, 1))) - 2), 2 if self.study.paired else 1)
        return max(1, math.ceil(width / unit - 1e-9)) * unit

    def _solve(self, law: LimitLaw) -> int:
        """Bisect for the last crossing, after stepping down from a width that is surely enough."""
        high = 4 * (max(abs(law.constant(self.delta)), law.constant(0.99)) / (self.target - self.floor)) ** 2 + 16

        def enough(width: float) -> bool:
            return law.t(width, self.delta) <= self.target - self.lipschitz

        while not enough(high):
            high *= 4
        while high > 2 and enough(high / 2):
            high /= 2
        low = high / 2
        for _ in range(7):
            middle = math.sqrt(low * high)
            low, high = (low, middle) if enough(middle) else (middle, high)
        return self._rounded(high)

    def _affordable(self, widths: list[int]) -> int:
        """How many realizations the allowance buys; 0 if too few to tell."""
        if widths[-1] > self.largest:
            return 0
        count = min(self.study.realizations, int(self.seconds / nominal_seconds(self.study, widths)))
        return count if count >= self.fewest else 0

    def _simulate(self, widths: list[int], count: int, round_number: int) -> Array:
        """Each round has its own seed, apart from those that sweeps use."""
        seed = (self.study.seed + 2**64 * (1 + round_number)) % 2**128
        study = self.study.changed(N=widths, realizations=count, seed=seed)
        with open_store(None) as store:
            runner = Runner(missing_tasks([study], store), store, self.progress)
            runner.run(self.workers)
            for failure in runner.failures.values():
                raise LipcliError(failure)
            samples = store.samples(study)
        if samples.upper is None:
            return samples.lower
        if np.mean(samples.upper[-1] > samples.lower[-1] * (1 + study.tolerance)) < 0.01:
            return samples.upper
        self.caveat = "; brackets stay open here, so coverage counts attained slopes and may be optimistic"
        return samples.lower

    def _result(self, width: int | None, method: str, samples: Array | None = None, at: int | None = None) -> Width:
        found = Width(width, method + self.caveat, self.margin, self.delta, self.lipschitz, c=self.c)
        if samples is None:
            return found
        coverage = float(np.mean(samples <= self.target))
        return replace(found, coverage=coverage, realizations=len(samples), simulated_at=at or width)

    def _by_rescaling(self, guess: int | None) -> Width:
        """Light tails: check a width, and move it by the law t ∝ 1/√N until its coverage is right."""
        if guess and not self._affordable([guess]):
            return self._result(guess, "the limit law alone, since a check by simulation would take too long")
        width = guess or 1000
        while not self._affordable([width]):
            if width <= 2:
                return self._result(None, "out of reach: no width can be simulated in time; raise --seconds")
            width = self._rounded(width // 4 * 2)
        for round_number in range(6):
            count = self._affordable([width])
            samples = self._simulate([width], count, round_number)[0]
            error = math.sqrt(self.delta * (1 - self.delta) / count)
            excess = (np.mean(samples <= self.target) - self.delta) / error
            if (-1.5 if width == guess else -0.5) <= excess <= 2.5 or (excess > 0 and (width <= 2 or round_number > 3)):
                how = "the limit law, checked by simulation" if width == guess else "a search by simulation"
                return self._result(width, how, samples)
            aim = float(quantile(samples, min(self.delta + error, 1.0)))
            better = self._rounded(width * (max(aim - self.floor, 0) / (self.target - self.floor)) ** 2)
            if round_number == 5 or not self._affordable([better]):
                break
            width = max(better, self._rounded(width / 30))
        if not self.study.box.bounded and not self.study.constant_gram and not self.study.neurons.sigma.kinks:
            why = "out of reach: on all of ℝᵈ this activation's maps need not converge; give a bounded domain"
            return self._result(None, why, samples, width)
        return self._result(better, f"simulation at N = {width}, extrapolated by t ∝ 1/√N", samples, width)

    def _by_ladder(self, guess: int | None) -> Width:
        """Heavy tails or few features: coverage can dip, so find the last width that falls short."""
        ladder = sorted({self._rounded(2**step) for step in range(34)})
        for top in range(7, len(ladder) + 1):
            if not self._affordable(ladder[:top]):
                break
        else:
            top += 1
        ladder, short, samples = ladder[: top - 1], 0, None
        for top in [*range(10, len(ladder), 4), len(ladder)]:
            samples = self._simulate(ladder[:top], self.fewest, 0)
            failing = np.flatnonzero(np.mean(samples <= self.target, 1) < self.delta)
            short = int(failing[-1]) + 1 if len(failing) else 0
            if top - short >= 4:
                break
        for round_number in range(1, 4):
            if short >= len(ladder):
                break
            rungs = sorted({self._rounded(ladder[short] * 2 ** (step / 3)) for step in range(-4, 4)})
            while rungs and not self._affordable(rungs):
                rungs.pop()
            if not rungs:
                break
            count = self._affordable(rungs)
            fine = self._simulate(rungs, count, round_number)
            needed = min(1.0, self.delta + math.sqrt(self.delta * (1 - self.delta) / count) / 2)
            failing = np.flatnonzero(np.mean(fine <= self.target, 1) < needed)
            first = int(failing[-1]) + 1 if len(failing) else 0
            if first < len(rungs):
                return self._result(rungs[first], "a search by simulation along a ladder of widths", fine[first])
            short += 2
        assert samples is not None
        if guess and guess > ladder[-1]:
            method = "the limit law alone, which for these tails is only asymptotic; simulation stops short of it"
            return self._result(guess, method, samples[-1], ladder[len(samples) - 1])
        why = "out of reach by simulation; try a larger margin, a larger nu or more --seconds"
        return self._result(None, why, samples[-1], ladder[len(samples) - 1])
