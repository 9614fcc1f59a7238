"""Printable summaries in which users' labels stay text, whether shown as text, HTML or LaTeX."""

import html
import textwrap
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd
from statsmodels.iolib.summary import Summary as StatsmodelsSummary
from statsmodels.iolib.table import SimpleTable

_LATEX = {char: "\\" + char for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
}


class Summary(StatsmodelsSummary):
    """A statsmodels summary of some facts, titled tables and notes."""

    def __init__(
        self, title: str, facts: Mapping[str, object], tables: Mapping[str, pd.DataFrame], notes: Sequence[str] = ()
    ) -> None:
        super().__init__()
        shown = pd.DataFrame({"": [_cell(value) for value in facts.values()]}, [f"{name}:" for name in facts])
        self.frames = {title: shown} | {name: table.map(_cell) for name, table in tables.items()}
        self.notes = list(notes)
        self.tables = self._tables(str)
        self.extra_txt = "\n".join(self.notes) or None

    def as_text(self) -> str:
        """The summary as plain text."""
        (title, facts), *tables = self.frames.items()
        width = max(map(len, facts.index), default=0)
        parts = ["\n".join([title, "=" * len(title), *(f"{k:{width}} {v}" for k, v in facts.iloc[:, 0].items())])]
        parts += [f"{name}\n{'-' * len(name)}\n{table.to_string(index_names=False)}" for name, table in tables]
        notes = [textwrap.fill(note, 100, subsequent_indent="    ", break_on_hyphens=False) for note in self.notes]
        return "\n\n".join(parts + ["\n".join(notes)] * bool(notes))

    def as_html(self) -> str:
        """The summary as HTML."""
        tables = [table.as_html() for table in self._tables(html.escape)]
        return "\n".join(tables + [f"<p>{html.escape(note)}</p>" for note in self.notes])

    def as_latex(self) -> str:
        """The summary as LaTeX; it needs the booktabs package."""
        parts = []
        for title, table in self.frames.items():
            rows = [["", *table.columns]] * any(table.columns) + [[name, *row] for name, row in table.iterrows()]
            lines = [" & ".join(map(_latex, row)) + r" \\" for row in rows]
            columns = "l" + ("r" if any(table.columns) else "l") * table.shape[1]
            opening = [rf"\paragraph{{{_latex(title)}}}", rf"\begin{{tabular}}{{{columns}}}", r"\toprule"]
            parts.append("\n".join([*opening, *lines, r"\bottomrule", r"\end{tabular}"]))
        return "\n\n".join(parts + [_latex(note) for note in self.notes])

    def __repr__(self) -> str:
        return self.as_text()

    def _tables(self, escape: Callable[[str], str]) -> list[SimpleTable]:
        return [
            SimpleTable(
                table.map(escape).to_numpy().tolist(),
                [escape(str(name)) for name in table.columns] if any(table.columns) else None,
                [escape(str(name)) for name in table.index],
                escape(title),
            )
            for title, table in self.frames.items()
            if table.size
        ]


def _cell(value: object) -> str:
    if not isinstance(value, float | np.floating):
        return str(value)
    if np.isnan(value):
        return ""
    return f"{value:.3f}" if value == 0 or 1e-2 <= np.abs(value) < 1e7 else f"{value:.3g}"


def _latex(text: object) -> str:
    return "".join(_LATEX.get(char, char) for char in str(text))
