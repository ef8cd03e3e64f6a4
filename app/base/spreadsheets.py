"""CSV as spreadsheets save it, and as they can safely open it."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from types import SimpleNamespace
from typing import IO

Row = tuple[int, list[str]]

_DELIMITERS = ",;\t|"
_SAMPLE = 100
# Over the csv module's limit for a cell, which refuses a file that has no lines.
_LONGEST_LINE = 200_000
_SEP_LINE = re.compile(r'"?sep=([^\r\n])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
_END = "\0end"
# Also after ";", where a spreadsheet that expects semicolons starts a new cell. A leading
# apostrophe gets a second one, so that the guard can be taken off again.
_CELL_START = r"(^|;)"
_FORMULA = r"(?=[\s\"]*[=+\-@'])"


class UnreadableTable(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


def guard(cell: str) -> str:
    """The cell on one line, in a form that no spreadsheet takes for a formula."""
    return re.sub(_CELL_START + _FORMULA, r"\1'", " ".join(cell.split()))


def unguard(cell: str) -> str:
    return re.sub(f"{_CELL_START}'{_FORMULA}", r"\1", cell) if "'" in cell else cell


def csv_lines(header: Iterable[str], rows: Iterable[Iterable[str | None]]) -> Iterator[str]:
    # `writerow` returns what the file's `write` does: here, the line itself.
    writer = csv.writer(SimpleNamespace(write=str), lineterminator="\n")
    return (writer.writerow(guard(cell or "") for cell in row) for row in chain([header], rows))


def read_rows(file: IO[bytes], is_wanted: Callable[[str], object]) -> Iterator[Row]:
    """Each row that is not empty, with the line it starts on. The file must be seekable.

    The delimiter is the one that sets the most wanted cells apart: a title above the header, or
    a table of one column, misleads `csv.Sniffer`.
    """
    # Reads the byte-order mark of any UTF; without one it is UTF-8.
    encoding = json.detect_encoding(file.read(4))
    file.seek(0)
    text = io.TextIOWrapper(file, encoding, errors="replace")
    lines = iter(partial(text.readline, _LONGEST_LINE), "")
    sample = [*islice(lines, _SAMPLE)]
    if sample and (declared := _SEP_LINE.match(sample[0])):
        return _split(chain(["\n"], sample[1:], lines), declared[1])

    def merit(delimiter: str) -> tuple[int, int]:
        try:
            rows = [cells for _, cells in _split(sample, delimiter)]
        except UnreadableTable:
            # The delimiter may be right and the file at fault: judge it by its plain lines.
            rows = [line.split(delimiter) for line in sample]
        wanted = [cells for cells in rows if any(map(is_wanted, cells))]
        return len(wanted), sum(len(cells) > 1 for cells in wanted)

    return _split(chain(sample, lines), max(_DELIMITERS, key=merit))


def _split(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    # An open quote would swallow the rest in silence, and strict mode refuses `"Ana" <a@b.es>`.
    reader = csv.reader(chain(lines, [_END]), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if cells == [_END]:
                return
            if cells and cells[-1].endswith(_END):
                break
            if any(cells := [*map(str.strip, cells)]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise UnreadableTable(line, "A cell is too long, or its quote is never closed.") from None
    raise UnreadableTable(line, "A quote opens here and is never closed.")
