"""The command: fit a formula to files, print the summary, and save tables and a report."""

import io
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence

from jsdm.cli.arguments import parse_arguments, reworded
from jsdm.cli.loading import load
from jsdm.cli.saving import prepare, save
from jsdm.errors import JsdmError
from jsdm.formula import parse_formula
from jsdm.model import fit

REFUSED = 1
NOT_CONVERGED = 3
FAULT = 70
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A species' name must not stop a run on an old console.
    arguments = parse_arguments(argv)
    try:
        return _run(arguments)
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:
        if arguments.traceback:
            raise
        if isinstance(error, JsdmError | OSError):
            _say("error", getattr(error, "one_line", str(error)))
        elif isinstance(error, MemoryError):
            _say("error", "Out of memory. Fit fewer traits or terms, or use a larger machine.")
        else:
            _say("error", f"A fault in jsdm, {error!r}. Please report it, with the output of --traceback.")
            return FAULT
        return REFUSED


def _run(arguments: Namespace) -> int:
    notes: list[str] = []

    def note(message: Warning | str, *_: object) -> None:
        if (text := reworded(str(message))) not in notes:
            notes.append(text)
            _say("warning", text)

    with warnings.catch_warnings():
        warnings.showwarning = note  # type: ignore[assignment]
        graph = parse_formula(arguments.formula)
        files = [getattr(arguments, name) for name in ("data", "environment", "column_data", "tree", "pedigree")]
        files = [file for file in files if file is not None]
        if arguments.out is not None:
            prepare(arguments.out, arguments.overwrite, files)
        graph, data, options = load(graph, arguments)
        result = fit(graph, data, **options)
        try:
            print(result.summary(), flush=True)
        finally:  # A closed pipe, as after `| head`, must not cost the results.
            if arguments.out is not None:
                save(result, arguments.out, arguments.overwrite, files, notes)
                print(f"jsdm: saved the tables and {arguments.out / 'report.html'}", file=sys.stderr)
    return 0 if result.converged else NOT_CONVERGED


def _say(kind: str, message: str) -> None:
    print(f"jsdm: {kind}: {' '.join(reworded(message).split())}", file=sys.stderr)
