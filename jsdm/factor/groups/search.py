"""The search for the best posterior of group factor analysis, over its number of factors too."""

from collections.abc import Callable, Iterator

import numpy as np

from jsdm.arrays import Array
from jsdm.factor.groups.variational import Grouped, VariationalPosterior, infer_scores

_ROUGH = 0.02  # the gain per sweep below which factors are tried for removal or addition
_TRIAL_SWEEPS = 60
_WEAK = 30.0  # a factor is tried for removal when its signal is within this multiple of what noise would give


class Ascent:
    """Climb the bound from one start.

    Attributes
    ----------
    trace
        The bound and the number of factors after each sweep. A removal or addition that is kept counts as one.
    """

    def __init__(self, data: Grouped, most: int, seed: np.random.SeedSequence, tick: Callable[[], object]) -> None:
        self.data = data
        self.most = most
        self.tick = tick
        self.random = np.random.default_rng(seed)
        self.posterior = self._start()
        self.trace = [(self.posterior.bound, most)]
        self.converged = False

    def run(self, tolerance: float, sweeps: int) -> "Ascent":
        """Sweep, change the factors while that raises the bound, and sweep until the gain is under the tolerance."""
        self._climb(_ROUGH, min(sweeps, 15))
        while len(self.trace) <= sweeps and self._change(self._removals()):
            pass
        self._climb(_ROUGH, sweeps)
        while len(self.trace) <= sweeps and (self._change(self._removals()) or self._change(self._additions())):
            self._climb(_ROUGH, sweeps)
        self.converged = self._climb(tolerance, sweeps)
        return self

    def _climb(self, tolerance: float, sweeps: int) -> bool:
        while len(self.trace) <= sweeps:
            following = self._sweep(self.posterior)
            gain = following.bound - self.posterior.bound
            if gain > 0:
                self._accept(following)
            if not gain > tolerance:
                return True
        return False

    def _change(self, trials: Iterator[VariationalPosterior]) -> bool:
        """Accept the first trial that overtakes the current posterior with another number of factors."""
        current = self.posterior
        for trial in trials:
            for _ in range(_TRIAL_SWEEPS):
                before = trial.bound
                trial = self._sweep(trial)
                if trial.factors == current.factors:
                    break
                if trial.bound > current.bound:
                    self._accept(trial)
                    return True
                if trial.bound + 10 * (trial.bound - before) < current.bound:
                    break
        return False

    def _removals(self) -> Iterator[VariationalPosterior]:
        """The posterior without each weak factor, weakest first."""
        posterior = self.posterior
        data = self.data
        signal = 1 / posterior.scores.covariance.diagonal() - 1
        for factor in np.argsort(signal):
            if signal[factor] < _WEAK * np.sqrt(len(data.group) / data.rows):
                yield posterior.keeping(np.arange(posterior.factors) != factor)

    def _additions(self) -> Iterator[VariationalPosterior]:
        """The posterior with a new factor on the leading axis of the residuals: of all groups, then of each."""
        posterior = self.posterior
        data = self.data
        if posterior.factors >= self.most:
            return
        masks = np.column_stack([np.ones(len(data.group)), np.eye(len(data.sizes))[data.group]])
        sd = posterior.precision[:, None] ** -0.5
        cross = posterior.scores.cross
        explained = np.linalg.solve(posterior.scores.second, cross.T)
        axes = self.random.standard_normal(masks.shape) * masks
        for _ in range(30):
            axes /= np.linalg.norm(axes, axis=0) * sd
            axes = (data.scatter_times(axes) - cross @ (explained @ axes)) * masks / (sd * data.rows)
        lengths = np.linalg.norm(axes, axis=0)
        for axis in (sd * axes / lengths * np.sqrt(np.maximum(lengths - 1, 0.5))).T:
            relevance = np.column_stack([posterior.relevance, self._relevance(axis[:, None])])
            yield self._around(np.column_stack([posterior.loadings, axis]), relevance, posterior.precision)

    def _start(self) -> VariationalPosterior:
        """Random axes, drawn towards the leading ones of the correlation matrix."""
        data = self.data
        lengths = np.sqrt(data.squares)[:, None]
        image = self.random.standard_normal((len(lengths), self.most))
        for _ in range(4):
            axes = np.linalg.qr(image)[0]
            image = data.scatter_times(axes / lengths) / lengths
        values, turn = np.linalg.eigh(axes.T @ image)
        standard = axes @ turn * np.sqrt(np.maximum(values, 1e-6))
        precision = data.rows / data.squares / np.maximum(1 - (standard**2).sum(axis=1), 0.1)
        loadings = standard * lengths / np.sqrt(data.rows)
        return self._around(loadings, self._relevance(loadings), precision)

    def _around(self, loadings: Array, relevance: Array, precision: Array) -> VariationalPosterior:
        weighted = precision[:, None] * loadings
        return VariationalPosterior(
            self.data, infer_scores(self.data, weighted, loadings.T @ weighted), relevance, precision
        )

    def _relevance(self, loadings: Array) -> Array:
        data = self.data
        return data.sizes[:, None] / data.by_group(loadings**2 + data.squares[:, None] / data.rows**2)

    def _sweep(self, posterior: VariationalPosterior) -> VariationalPosterior:
        self.tick()
        return posterior.swept()

    def _accept(self, posterior: VariationalPosterior) -> None:
        self.posterior = posterior
        self.trace.append((posterior.bound, posterior.factors))
