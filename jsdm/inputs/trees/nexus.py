"""The trees of a NEXUS text.

Programs differ in all that surrounds a tree, and DendroPy refuses or skips some of their forms. So only the commands
that bear on trees are picked out here, and each tree is read as Newick.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from jsdm.errors import JsdmError, listing
from jsdm.inputs.trees.newick import QUOTED, Nodes, parse_newick

_NEXUS = re.compile(r"#\s*nexus|\bbegin\s+\w+\s*;|^\s*u?tree\b[^=(;]*=", re.IGNORECASE)
_COMMAND = re.compile(rf"(?:{QUOTED}|[^;']+|')+")
_WORD = re.compile(rf"{QUOTED}|[^\s,=]+")
_BEGIN = re.compile(r"\bbegin\s+(\w+)\s*\Z", re.IGNORECASE)
_TREE = re.compile(rf"\s*u?tree\b(?:{QUOTED}|[^=])*+=", re.IGNORECASE)
_LONGEST_BEGIN = 100  # characters


class _Command(NamedTuple):
    """The text between two semicolons, with its first word in lower case and its place in the file."""

    keyword: str
    text: str
    line: int
    column: int


def is_nexus(text: str) -> bool:
    """Whether a text without comments is NEXUS, with or without the first line that should say so."""
    return _NEXUS.search(text.partition("(")[0]) is not None


def parse_nexus(text: str) -> Iterator[Nodes]:
    """The trees of a text without comments, with their tips named by the TRANSLATE or TAXLABELS command."""
    block = "trees"
    title = ""
    taxa_by_title: dict[str, list[str]] = {}
    taxa: list[str] = []
    translation: dict[str, str] = {}
    for command in _commands(text):
        if begin := _BEGIN.search(command.text[-_LONGEST_BEGIN:]):
            block = begin[1].lower()
            translation = {}
        elif command.keyword == "title":
            title = " ".join(_words(command)).lower()
        elif command.keyword == "taxlabels":
            taxa = _words(command)
            taxa_by_title[title] = taxa
        elif block != "trees":
            continue
        elif command.keyword == "link":  # Mesquite keeps several lists of taxa in one file.
            taxa = taxa_by_title.get(" ".join(_words(command)[1:]).lower(), taxa)
        elif command.keyword == "translate":
            translation = _translation(command)
        elif command.keyword in ("tree", "utree"):
            yield _named(_tree(command), translation, taxa)


def _commands(text: str) -> Iterator[_Command]:
    line = 1
    for found in _COMMAND.finditer(text):
        keyword = re.match(r"\s*(\w*)", found[0])
        column = found.start() - text.rfind("\n", 0, found.start()) - 1
        yield _Command(keyword[1].lower() if keyword else "", found[0], line, column)
        line += found[0].count("\n")


def _words(command: _Command) -> list[str]:
    """The words after the keyword, without their quotes."""
    words = _WORD.findall(command.text)[1:]
    return [word[1:-1].replace("''", "'") if re.fullmatch(QUOTED, word) else word for word in words]


def _translation(command: _Command) -> dict[str, str]:
    words = _words(command)
    entries = re.sub(QUOTED, "label", command.text).split(",")
    keys = words[::2]
    if len(words) != 2 * sum(bool(entry.strip()) for entry in entries) or len(set(keys)) < len(keys):
        raise JsdmError(
            "Each entry of the TRANSLATE command must be its own number and one label, with commas between entries and "
            "a semicolon at the end. Put 'single quotes' around any label with a space."
        )
    return dict(zip(keys, words[1::2]))


def _tree(command: _Command) -> Nodes:
    trees = []
    if name := _TREE.match(command.text):
        # Spaces in place of what comes before the tree keep the columns of error messages true.
        before = " " * command.column + re.sub(r"[^\n]", " ", name[0])
        trees = list(parse_newick(before + command.text[name.end() :], command.line))
    if len(trees) != 1:
        raise JsdmError(f"The command {command.text.strip()[:40]!r} has no tree. Expected TREE name = (...);")
    return trees[0]


def _named(nodes: Nodes, translation: dict[str, str], taxa: list[str]) -> Nodes:
    """A tip is a key of the translation, or else a taxon's label, or else its place among the taxa."""
    ancestors = set(nodes.parent)
    tips = [label for node, label in enumerate(nodes.labels) if node not in ancestors]
    known = {*taxa, *translation.values()}
    names = {label: label for label in known} | translation
    if not translation and not known.issuperset(tips):
        names |= {str(place): label for place, label in enumerate(taxa, 1)}
    if known and (unknown := [tip for tip in tips if tip.isdigit() and tip not in names]):
        raise JsdmError(
            f"The tips {listing(unknown)} have no name under TRANSLATE or TAXLABELS. Export the tree again."
        )
    labels = [label if node in ancestors else names.get(label, label) for node, label in enumerate(nodes.labels)]
    return nodes._replace(labels=labels)
