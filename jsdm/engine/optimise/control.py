"""The settings that users may give the optimiser."""

from dataclasses import dataclass, replace

from jsdm.validation import positive_number, whole_number


@dataclass(frozen=True)
class Control:
    """Settings of the optimiser. The defaults suit all but unusual models.

    Attributes
    ----------
    n_init
        The number of starts. None takes one for models without latent axes or a range, and otherwise up to 24,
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
        if self.n_init is not None:
            whole_number("n_init", self.n_init)
        whole_number("seed", self.seed, least=0)
        whole_number("max_iterations", self.max_iterations)
        positive_number("tolerance", self.tolerance)


def loosened(control: Control, tolerance: float) -> Control:
    """The settings for a fit that needs no tighter tolerance than the one given."""
    return replace(control, tolerance=max(control.tolerance, tolerance))
