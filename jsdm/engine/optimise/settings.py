"""The numbers that steer the search for the best optimum, each with its reason. Users set only `Control`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SearchSettings:
    """Tolerances and gaps are in log-likelihood, and distances in typical units.

    Attributes
    ----------
    headed
        The tolerance at which a descent shows where it is going, so that it can stop if that optimum is known.
    screened
        The tolerance to which every start is taken: enough to rank optima, at a third of the cost of finishing.
    screening_iterations
        A start that needs more than this is crawling along a ridge, and is ranked where it stands.
    same_optimum
        Screened values closer than this count as one optimum. It is several times the error that `screened` leaves.
    first_round, most_starts
        Starts are added beyond the first round, up to the most, while those so far disagree.
    unseen_share
        They disagree while optima not yet seen may attract this share of all starts.
    settling_share
        A best optimum that attracts this share of two rounds of starts ends the search all the same.
    leaders
        How many of the best distinct optima are remembered.
    subsample_cells, subsample_rows
        Starts are screened on about this many cells, and at least this many rows, of data twice as large or more.
    cells_per_coefficient
        No subsample is used if it would leave some trait fewer responses than this.
    misranking
        For each of its cells, a subsample may put a better optimum this far behind. Those within reach are tried on
        all the rows.
    close_rivals
        Whether a rival that may yet overtake the leader, or that intervals need, is finished too.
    saddle_escapes
        How often a finished descent may restart from a vanished variance that the gradient would make grow.
    converged
        A fit counts as converged if it expects to gain less than this, which no printed digit shows.
    """

    headed: float = 0.5
    screened: float = 0.02
    screening_iterations: int = 60
    same_optimum: float = 0.25
    first_round: int = 5
    most_starts: int = 24
    unseen_share: float = 0.1
    settling_share: float = 0.4
    leaders: int = 3
    subsample_cells: int = 15_000
    subsample_rows: int = 400
    cells_per_coefficient: int = 5
    misranking: float = 0.001
    close_rivals: bool = True
    saddle_escapes: int = 3
    converged: float = 1e-4


SETTINGS = SearchSettings()
