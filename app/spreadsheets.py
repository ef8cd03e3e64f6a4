"""CSV as spreadsheets save it, and as they can safely open it."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator
from itertools import chain, islice

Row = tuple[int, list[str]]

_DELIMITERS = ",;\t|"
_SAMPLE = 100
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
    return re.sub(f"{_CELL_START}'{_FORMULA}", r"\1", cell)


def read_rows(data: bytes, is_wanted: Callable[[str], object]) -> Iterator[Row]:
    """Each row that is not empty, with the line it starts on.

    The delimiter is the one that sets the most wanted cells apart: a title above the header, or
    a table of one column, misleads `csv.Sniffer`.
    """
    # Reads the byte-order mark of any UTF; without one it is UTF-8.
    text = data.decode(json.detect_encoding(data), errors="replace")
    if declared := _SEP_LINE.match(text):
        return _split(text[declared.end() :], declared[1])

    def merit(delimiter: str) -> tuple[int, int]:
        try:
            rows = [cells for _, cells in islice(_split(text, delimiter), _SAMPLE)]
        except UnreadableTable:
            # The delimiter may be right and the file at fault: judge it by its plain lines.
            rows = [line.split(delimiter) for line in text.splitlines()[:_SAMPLE]]
        wanted = [cells for cells in rows if any(map(is_wanted, cells))]
        return len(wanted), sum(len(cells) > 1 for cells in wanted)

    return _split(text, max(_DELIMITERS, key=merit))


def _split(text: str, delimiter: str) -> Iterator[Row]:
    # An open quote would swallow the rest in silence, and strict mode refuses `"Ana" <a@b.es>`.
    lines = chain(io.StringIO(text, newline=None), [_END])
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if cells == [_END]:
                return
            if cells and cells[-1].endswith(_END):
                break
            if any(cells := [cell.strip() for cell in cells]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise UnreadableTable(line, "A cell is too long, or its quote is never closed.") from None
    raise UnreadableTable(line, "A quote opens here and is never closed.")
