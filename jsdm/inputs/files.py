"""A file's bytes and text."""

import io
import os
from pathlib import Path
from typing import TextIO

from jsdm.errors import JsdmError

FilePath = str | os.PathLike[str]
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


def open_text(path: FilePath, encoding: str | None = None) -> TextIO:
    """A file as a stream of text, in which every kind of line end reads alike."""
    import chardet

    raw = read_bytes(path)
    encoding = encoding or chardet.detect(raw, max_bytes=len(raw) + 1, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise JsdmError(f"{name_of(path)} is not a text file. Save it again as text in UTF-8.")
    try:
        raw.decode(encoding)
    except (UnicodeError, LookupError, TypeError) as error:
        raise JsdmError(f"{name_of(path)} cannot be read as {encoding}: {error}. Save it again in UTF-8.") from None
    return io.TextIOWrapper(io.BytesIO(raw), encoding)


def read_bytes(path: FilePath) -> bytes:
    """A file's content."""
    try:
        return _as_path(path).expanduser().read_bytes()
    except OSError as error:
        raise JsdmError(f"Cannot read {os.fspath(path)[:200]!r}: {error.strerror}.") from None


def name_of(path: FilePath) -> str:
    """A file as messages name it."""
    return repr(Path(path).name)


def suffix_of(path: FilePath) -> str:
    """A file's extension, in lower case and with its dot."""
    return _as_path(path).suffix.lower()


def _as_path(path: FilePath) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise JsdmError(f"Expected the path of a file, not {type(path).__name__}.")
    return Path(path)
