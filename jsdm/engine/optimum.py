"""`Likelihood.maximise` fits a problem; `Optimum` holds the estimates, their covariance and the random effects."""

from functools import cached_property

from jsdm.arrays import Array
from jsdm.engine.accuracy.fine_quadrature import error_within_cells
from jsdm.engine.inference.covariance import Covariance, covariance
from jsdm.engine.likelihood.choose import make_objective
from jsdm.engine.likelihood.objective import TIGHT, Point
from jsdm.engine.optimise.control import Control
from jsdm.engine.optimise.estimate import Estimate, estimate, refine
from jsdm.engine.optimise.multistart import number_of_starts
from jsdm.engine.optimise.settings import SETTINGS, SearchSettings
from jsdm.engine.optimise.starts import Starts
from jsdm.engine.predict.posterior import Scores, term_scores
from jsdm.engine.problem import Problem
from jsdm.parallel import engine_context


class Likelihood:
    """The penalised likelihood of a problem, as a function of the parameters x."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        with engine_context():
            self.objective = make_objective(problem)
        self.layout = self.objective.layout
        self.prior = self.objective.prior

    def loglik(self, x: Array, near: Point | None = None) -> float:
        """The log-likelihood without the prior; `near` is a point close by, whose modes save time."""
        with engine_context():
            return self.objective.loglik(x, near.state if near else None, TIGHT)[0]

    def first_start(self) -> Array:
        """The starting values that the data suggest."""
        return Starts(self.layout, self.problem, seed=0).first

    def needs_many_starts(self, control: Control) -> bool:
        """Whether `maximise` would try more than one start."""
        return number_of_starts(self.objective, control)[1] > 1

    def maximise(self, control: Control, start: Array | None = None, settings: SearchSettings = SETTINGS) -> "Optimum":
        """Search for the highest maximum: from the default starts, or else from the one given."""
        with engine_context():
            found, point = estimate(self.objective, control, start, settings)
        optimum = Optimum(self.problem, found)
        optimum.likelihood = self
        optimum.point = point
        return optimum

    def climb(self, starts: list[Array], control: Control) -> Point:
        """The nearest maximum to the best of some starts."""
        with engine_context():
            return refine(self.objective, starts, control)


class Optimum:
    """A problem and its estimates. Everything else is computed on first use, and left out of a pickle."""

    def __init__(self, problem: Problem, estimate: Estimate) -> None:
        self.problem = problem
        self.estimate = estimate

    def __getstate__(self) -> dict[str, object]:
        return {"problem": self.problem, "estimate": self.estimate}

    @cached_property
    def likelihood(self) -> Likelihood:
        return Likelihood(self.problem)

    @cached_property
    def point(self) -> Point:
        """The objective at the estimates, with the modes of the random effects."""
        with engine_context():
            return self.likelihood.objective.evaluate(self.estimate.x)

    @cached_property
    def covariance(self) -> Covariance:
        """The covariance of the estimates."""
        return covariance(self.likelihood.objective, self.point)

    @cached_property
    def scores(self) -> list[Scores]:
        """Each term's random effects, given the data."""
        with engine_context():
            return term_scores(self.problem, self.estimate.x)

    def error_within_cells(self) -> float:
        """How much the Laplace approximation overstates the integrals over cell effects."""
        with engine_context():
            return error_within_cells(self.point)
