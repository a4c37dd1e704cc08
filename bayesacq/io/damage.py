"""What to do about a file that cannot be opened."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# A file's first bytes only choose the advice. Its name says how it is read.
_KINDS = {
    b"PK\x03\x04": ("a workbook or a zip archive", (".xlsx", ".xlsm", ".ods")),
    b"\xd0\xcf\x11\xe0": ("an Excel 97 workbook, or a workbook with a password", (".xls",)),
    b"PAR1": ("a Parquet file", (".parquet", ".pq")),
    b"\x1f\x8b": ("compressed with gzip", ()),
    b"%PDF": ("a PDF file", ()),
}
_PACKAGES = {
    ".xls": "the package xlrd. Install it, or save the file as .xlsx or CSV",
    ".ods": "the package odfpy. Install it, or save the file as .xlsx or CSV",
    ".xlsx": "openpyxl. Install `bayesacq[excel]`, or save the file as CSV",
    ".xlsm": "openpyxl. Install `bayesacq[excel]`, or save the file as CSV",
    ".parquet": "pyarrow. Install `bayesacq[parquet]`",
    ".pq": "pyarrow. Install `bayesacq[parquet]`",
}


def check_file(path: Path) -> None:
    if not path.is_file():
        raise ValueError(f"{path} is a folder." if path.is_dir() else f"There is no file {path}.")
    if not path.stat().st_size:
        raise ValueError(f"{path.name} is empty, so it has no header. Save or copy it again.")


def refuse_misnamed(path: Path) -> None:
    """For a file that could not be read: if it is of another kind than its name says, say so."""
    with path.open("rb") as file:
        start = file.read(4)
    for signature, (kind, suffixes) in _KINDS.items():
        if start.startswith(signature) and path.suffix.lower() not in suffixes:
            rename = f"End its name in {suffixes[0]}, or save" if suffixes else "Save"
            raise ValueError(
                f"{path.name} is not what its name says: it is {kind}. {rename} the table as "
                ".xlsx or CSV, with no password."
            ) from None


@contextmanager
def opening(path: Path) -> Iterator[None]:
    """Turn a parser's error, which for a damaged file may be of any type, into advice."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # of parts that a save would lose
            yield
    except (PermissionError, MemoryError):
        raise
    except ImportError:
        refuse_misnamed(path)
        needed = _PACKAGES[path.suffix.lower()]
        raise ValueError(f"Reading {path.name} needs {needed}.") from None
    except Exception as error:
        refuse_misnamed(path)
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise ValueError(
            f"{path.name} is damaged, cut short, or not what its name says ({cause}). Copy or save "
            "it again. If it is text, end its name in .csv."
        ) from None
