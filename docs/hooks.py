"""Adapt the pages, which are written for GitHub, to MkDocs."""

import re


def on_page_markdown(markdown: str, **_: object) -> str:
    """GitHub needs a bar escaped even inside a table's code span, where MkDocs would show the backslash."""
    return re.sub(r"`[^`\n]*`", lambda span: span[0].replace(r"\|", "|"), markdown)
