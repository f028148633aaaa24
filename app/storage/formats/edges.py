"""Edge lists of undirected graphs: two nodes, and perhaps a weight, on each line."""

import re
from operator import itemgetter
from pathlib import Path

import numpy as np

from app.errors import quoted
from app.linalg.types import Array
from app.matrices.loaded import Loaded, ReadingOptions
from app.storage.formats.base import Arrays, Limits, checked_sparse, unreadable
from app.storage.formats.text import Delimited, Line, Row, is_number, is_text, to_number

# Each link's line, its two nodes and its weight.
Links = tuple[Array, Array, Array]

_SAMPLE_ROWS = 50
_NODE_HEADINGS = re.compile(r"(?i)(source|target|src|dst|from|to|node|vertex)[ _]?(node|id)?[ _]?[12ab]?|id[12]|[uv]")
_WEIGHT_HEADINGS = re.compile(r"(?i)w|weights?")
_OTHER_HEADINGS = re.compile(r"(?i)timestamp|date(time)?|id|type|label")
# A travel time is a weight, and the time of an event is not.
_UNCLEAR_HEADINGS = re.compile(r"(?i).*(time|date).*")
_INTEGER = re.compile(r"[-+]?[0-9]{1,30}(\.0*)?")


def read(path: Path, options: ReadingOptions, limits: Limits) -> Arrays:
    text = Delimited.read(path, options, limits, bytes_per_character=50)
    lines, ends, weights = _in_bulk(text, options) or _row_by_row(text, options)
    n = int(ends.max()) + 1
    if (pair := first_repeat(ends[:, 0] * n + ends[:, 1])) is not None:
        first, second = lines[list(pair)]
        raise unreadable(f"Line {second} repeats the edge of line {first}. List it once, with the weights added up.")
    _, kept, group = np.unique(ends.min(axis=1) * n + ends.max(axis=1), return_index=True, return_inverse=True)
    if (differing := np.flatnonzero(weights != weights[kept][group])).size:
        first, second = lines[kept[group[differing[0]]]], lines[differing[0]]
        raise unreadable(f"Line {second} mirrors the edge of line {first} with another weight; edges are undirected.")
    mirrored = kept[ends[kept, 0] != ends[kept, 1]]
    pairs = np.concatenate([ends[kept], ends[mirrored, ::-1]])
    values = np.concatenate([weights[kept], weights[mirrored]])
    return {None: Loaded(checked_sparse((n, n), pairs[:, 0], pairs[:, 1], values, "The graph"))}


def _in_bulk(text: Delimited, options: ReadingOptions) -> Links | None:
    """For a long file of integer nodes whose ends show that, past any header, its cells need no rearranging."""
    if len(text.lines) < 4 * _SAMPLE_ROWS or text.decimal != ".":
        return None
    sample = [*text.rows(0, _SAMPLE_ROWS), *text.rows(-2 * _SAMPLE_ROWS)]
    width = len(sample[-1][1])
    if width not in (2, 3) or not all(map(is_number, sample[-1][1] + sample[-2][1])):
        return None
    rows = _edge_rows(sample, options)
    found = rows == sample[-len(rows) :] and integer_links(text.lines[len(sample) - len(rows) :], text.delimiter, width)
    return (found[0], np.unique(found[1], return_inverse=True)[1], found[2]) if found else None


def integer_links(lines: list[Line], delimiter: str, width: int) -> Links | None:
    """If every line is two integers and, with a width of 3, a finite weight."""
    fields = [("ends", np.int64, 2), ("weight", np.float64)][: width - 1]
    try:
        table = np.loadtxt(map(itemgetter(1), lines), fields, None, delimiter.strip(" ") or None, ndmin=1)
    except ValueError:
        return None
    weights = table["weight"] if width == 3 else np.ones(len(table))
    if len(table) != len(lines) or not np.isfinite(weights).all():
        return None
    return np.fromiter(map(itemgetter(0), lines), np.int64, len(lines)), table["ends"], weights


def _row_by_row(text: Delimited, options: ReadingOptions) -> Links:
    rows = list(text.rows())
    if all(len(cells) > 1 and not cells[-1] for _, cells in rows):
        rows = [(number, cells[:-1]) for number, cells in rows]
    rows = _edge_rows(rows, options)
    width = len(rows[0][1])
    for number, cells in rows:
        if len(cells) != width or width not in (2, 3) or not (cells[0] and cells[1]):
            raise unreadable(f"Line {number} must hold two nodes and, on every line or none, a weight.")
    weights = np.array([to_number(cells[2], text.decimal) if width == 3 else 1.0 for _, cells in rows])
    if not (finite := np.isfinite(weights)).all():
        number, cells = rows[finite.argmin()]
        raise unreadable(f"Line {number}: the weight {quoted(cells[2])} is not a finite number.")
    for number, cells in rows:
        if any(not _INTEGER.fullmatch(cell) and is_number(cell) for cell in cells[:2] if not cell.isdecimal()):
            raise unreadable(f"Line {number} has a fraction for a node. The two nodes come first, then the weight.")
    nodes = number_nodes([cell for _, cells in rows for cell in cells[:2]])[1]
    return np.array([number for number, _ in rows]), nodes.reshape(-1, 2), weights


def _edge_rows(rows: list[Row], options: ReadingOptions) -> list[Row]:
    """Without title, header and index column."""
    last = rows[-1][1]
    numeric = [
        at
        for at, cell in enumerate(last)
        if all(at < len(row) and is_number(row[at]) for _, row in rows[len(rows) // 2 :][-50:])
    ]
    while len(rows) > 1 and all(map(is_text, filter(None, rows[0][1]))) and _is_title(rows, len(last), numeric):
        rows = rows[1:]
    number, first = rows[0]
    header = options.header
    if header is None and len(rows) > 1:
        header = any(is_text(first[at]) for at in numeric if at < len(first)) and not any(map(is_number, first))
        header = header or sum(bool(_NODE_HEADINGS.fullmatch(cell)) and len(cell) > 1 for cell in first) == 2
        if not header and not numeric and not set(first[:2]) & {cell for _, cells in rows[1:] for cell in cells[:2]}:
            raise unreadable(
                f"Line {number} names two nodes that appear nowhere else, so it may be a header. "
                "Read the file with header=true or header=false."
            )
    indexed = bool(header) and (not first[0] or len(first) == len(last) - 1)
    drop = int(indexed if options.index_column is None else options.index_column)
    if header and len(rows) == 1:
        raise unreadable("The edge list has a header and no edges.")
    rows = [(number, cells[drop:]) for number, cells in rows[bool(header) :]]
    return _by_headings(rows, first[len(first) - len(rows[0][1]) :], number) if header else rows


def _by_headings(rows: list[Row], names: list[str], line: int) -> list[Row]:
    """Put the nodes first and the weight third, where the header says which they are."""
    nodes = [at for at, name in enumerate(names) if _NODE_HEADINGS.fullmatch(name)]
    weights = [at for at, name in enumerate(names) if _WEIGHT_HEADINGS.fullmatch(name)]
    if len(nodes) != 2:
        nodes = [at for at in range(len(names)) if at not in weights][:2]
    others = [at for at, name in enumerate(names) if at not in nodes and not _OTHER_HEADINGS.fullmatch(name)]
    if len(weights := weights or others) > 1:
        raise unreadable(f"Line {line} leaves several columns that could be the weight. Name one of them weight.")
    if unclear := [names[at] for at in weights if _UNCLEAR_HEADINGS.fullmatch(names[at])]:
        raise unreadable(
            f"Line {line}: the column {quoted(unclear[0])} may or may not be the weight. Name it weight, or remove it."
        )
    return [
        (number, [cells[at] for at in nodes + weights] if len(cells) == len(names) else []) for number, cells in rows
    ]


def _is_title(rows: list[Row], width: int, numeric: list[int]) -> bool:
    below_is_header = bool(numeric) and not any(map(is_number, rows[1][1]))
    return below_is_header or not 2 <= sum(map(bool, rows[0][1])) <= width


def number_nodes(mentions: list[str]) -> tuple[list[str], Array]:
    """The distinct labels, in numeric order if all are integers and else as they appear, and each mention's place."""
    labels = list(dict.fromkeys(mentions))
    if all(map(_INTEGER.fullmatch, labels)):
        value = {label: int(label.partition(".")[0]) for label in labels}
        rank = {number: at for at, number in enumerate(sorted(set(value.values())))}
        place, labels = {label: rank[number] for label, number in value.items()}, list(map(str, rank))
    else:
        place = {label: at for at, label in enumerate(labels)}
    return labels, np.fromiter(map(place.__getitem__, mentions), np.int64, len(mentions))


def first_repeat(keys: Array) -> tuple[int, int] | None:
    """The positions of a key's first and second appearance."""
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    repeats = np.flatnonzero(first[group] != np.arange(len(keys)))
    return (int(first[group[repeats[0]]]), int(repeats[0])) if repeats.size else None
