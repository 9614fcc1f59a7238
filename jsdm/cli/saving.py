"""Write a fit's files into a folder, without losing what is there."""

import signal
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from jsdm.cli import contents
from jsdm.cli.report import page, picture
from jsdm.errors import JsdmError, listing, warn
from jsdm.results.fit import Fit, state_of

_FILES = ("report.html", "summary.txt", *contents.TABLES)
_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_SIGNAL_STATUS = 128  # A shell adds this to the number of the signal that ended a program.


def prepare(folder: Path, overwrite: bool, inputs: list[Path]) -> None:
    """Make sure that the results can be saved, before any time is spent on them."""
    existing = [folder / name for name in _FILES if (folder / name).exists()]
    if clash := [path for path in existing if any(file.exists() and path.samefile(file) for file in inputs)]:
        raise JsdmError(f"The results would replace the input {listing(clash)}. Choose another --out.")
    if existing and not overwrite:
        raise JsdmError(
            f"{str(folder)!r} already holds {listing((path.name for path in existing), 3)}. "
            "Choose another --out, or add --overwrite."
        )
    try:
        tempfile.TemporaryFile(dir=next(path for path in (folder, *folder.parents) if path.exists())).close()
    except OSError as error:
        raise JsdmError(f"Cannot write to {str(folder)!r}: {error.strerror}. Choose another --out.") from None


def save(fit: Fit, folder: Path, overwrite: bool, inputs: list[Path], notes: list[str]) -> None:
    """Write every file aside first, so that a failure leaves the earlier results whole."""
    import matplotlib

    matplotlib.use("agg")
    folder.mkdir(parents=True, exist_ok=True)
    with _unwinding_when_stopped(), tempfile.TemporaryDirectory(prefix=".jsdm-", dir=folder) as name:
        aside = Path(name)
        written = {}
        for file, table in _made(contents.tables(fit)):
            table = table.rename(columns=_as_text).apply(_column_as_text) if len(table) else table
            table.to_csv(aside / file, index=False, encoding="utf-8-sig")
            written[file] = contents.TABLES[file]
        for term in state_of(fit).spec.terms:
            if len(term.labels) > contents.MAX_CORRELATED and term.term.mode == "latent":
                warn(f"Left out the correlations of {term.name!r}, which has over {contents.MAX_CORRELATED} traits.")
        pictures = {title: picture(axes) for title, axes in _made(contents.figures(fit))}
        (aside / "summary.txt").write_text(f"{fit.summary(full=True)}\n", "utf-8")
        (aside / "report.html").write_text(page(fit, pictures, written, inputs, notes), "utf-8")
        prepare(folder, overwrite, inputs)  # Another run may have finished meanwhile.
        for file in _FILES:
            if (aside / file).exists():
                (aside / file).replace(folder / file)
            elif overwrite:
                (folder / file).unlink(missing_ok=True)  # It describes the earlier model.


@contextmanager
def _unwinding_when_stopped() -> Iterator[None]:
    """Turn a request to stop into an exception, since by default it ends Python before anything is tidied away.

    During the fit there is nothing to tidy, and the default stops compiled code at once where a handler would wait.
    """

    def stop(number: int, _frame: object) -> None:
        signal.signal(number, signal.SIG_IGN)  # A second request must not cut the tidying short.
        raise SystemExit(_SIGNAL_STATUS + number)

    # Only the main thread may handle signals. One that is already handled or ignored, as under nohup, stays so.
    in_main = threading.current_thread() is threading.main_thread()
    numbers = [number for number in _STOP_SIGNALS if in_main and signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _made(jobs: Iterable[contents.Job]) -> Iterator[tuple[str, Any]]:
    for name, make in jobs:
        try:
            yield name, make()
        except JsdmError as error:
            warn(f"Left out {name!r}: {error}")


def _column_as_text(column: pd.Series) -> pd.Series:
    return column if column.dtype.kind in "iufb" else column.map(_as_text)


def _as_text(label: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return f"'{label}" if isinstance(label, str) and label.lstrip().startswith(("=", "+", "-", "@")) else label
