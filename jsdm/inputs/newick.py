"""Newick and NEXUS text, read by DendroPy, as flat lists of nodes."""

import io
import math
import sys
from itertools import islice
from typing import Any, NamedTuple

from jsdm.errors import JsdmError


class Nodes(NamedTuple):
    """A tree's nodes, parents first: -1 for the root's parent, NaN for no length and "" for no label."""

    parent: list[int]
    length: list[float]
    labels: list[str]


def parse_trees(text: str, most: int | None) -> list[Nodes]:
    """The first trees of a Newick or NEXUS text."""
    import dendropy
    from dendropy.dataio.newickreader import NewickReader

    if "(" not in text:
        return []
    # DendroPy never returns from a NEXUS block that is cut short, so the text must be seen to close.
    if text.count("[") > text.count("]"):
        raise JsdmError("A comment that opens with '[' is never closed. The file may be cut short.")
    closing = "; end;" if "#NEXUS" in text[:10_000].upper() else "; "
    trees = dendropy.Tree.yield_from_files(
        [io.StringIO(text.rstrip() + closing)],
        "nexus/newick",
        taxon_namespace=_namespace(),
        preserve_underscores=True,
        case_sensitive_taxon_labels=True,
        extract_comment_metadata=False,
    )
    # It recurses once for each level of a tree, in Python frames, which take none of the C stack.
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + text.count("("))
    try:
        return [flatten(tree) for tree in islice(trees, most)]
    except NewickReader.NewickReaderDuplicateTaxonError as error:
        label = error.message.rpartition("labels: ")[2]
        raise JsdmError(f"The tree has more than one tip named {label!r}. Give each tip its own label.") from None
    except dendropy.DataParseError as error:
        raise JsdmError(
            f"Line {error.line_num}, column {error.col_num} is not Newick or NEXUS: {error.message[:200]}. Check the "
            "parentheses and the file's end, and put 'single quotes' around any label with a space or punctuation."
        ) from None
    except (TypeError, AttributeError):
        raise JsdmError("A NEXUS block lacks a part, such as DIMENSIONS before TAXLABELS. Export it again.") from None
    finally:
        sys.setrecursionlimit(limit)


def flatten(tree: Any) -> Nodes:
    """The nodes of a DendroPy tree."""
    nodes = list(tree.preorder_node_iter())
    number = {id(node): i for i, node in enumerate(nodes)}
    return Nodes(
        [number.get(id(node.parent_node), -1) for node in nodes],
        [math.nan if node.edge.length is None else node.edge.length for node in nodes],
        [(node.taxon.label if node.taxon else node.label) or "" for node in nodes],
    )


def _namespace() -> Any:
    """DendroPy scans all taxa for each entry of a translate table, which takes minutes on a large tree."""
    import dendropy

    known: dict[str, Any] = {}

    class Indexed(dendropy.TaxonNamespace):
        def add_taxon(self, taxon: Any) -> None:
            super().add_taxon(taxon)
            known[taxon.label] = taxon

        def require_taxon(self, label: str, is_case_sensitive: bool | None = None) -> Any:
            return known[label] if label in known else self.new_taxon(label)

    return Indexed(is_case_sensitive=True)
