"""The settings that users may give the optimiser."""

from dataclasses import dataclass

import numpy as np

from jsdm.errors import JsdmError


@dataclass(frozen=True)
class Control:
    """Settings of the optimiser. The defaults suit all but unusual models.

    Attributes
    ----------
    n_init
        The number of starts. None takes one for models without latent axes or a range, and otherwise 5 to 24,
        adding starts while they disagree.
    seed
        Seeds the random starts.
    tolerance
        Stop once the log-likelihood is expected to rise by less than this.
    max_iterations
        For each start.
    n_jobs
        Workers for bootstraps, cross-validation and other work with many fits; -1 uses every core.
    progress
        Whether such work shows a progress bar once it has run for a few seconds.
    """

    n_init: int | None = None
    seed: int = 0
    tolerance: float = 1e-8
    max_iterations: int = 1000
    n_jobs: int = 1
    progress: bool = True

    def __post_init__(self) -> None:
        for name, least in (("n_init", 1), ("seed", 0), ("max_iterations", 1)):
            value = getattr(self, name)
            if not (name == "n_init" and value is None) and not (
                isinstance(value, int | np.integer) and value >= least
            ):
                raise JsdmError(f"Control({name}={value!r}): use a whole number from {least}.")
        if not self.tolerance > 0:
            raise JsdmError(f"Control(tolerance={self.tolerance!r}): use a positive number.")
