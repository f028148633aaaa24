"""GAL and GWT, the spatial weights files of GeoDa, PySAL and spdep."""

import math
import re
from pathlib import Path

import numpy as np

from app.errors import quoted
from app.linalg.types import Array
from app.matrices.loaded import Loaded, ReadingOptions
from app.storage.formats.base import Arrays, Limits, checked_sparse, unreadable
from app.storage.formats.edges import first_repeat, integer_links, number_nodes
from app.storage.formats.text import Line, Row, read_lines, to_number

_COUNT = re.compile(r"[0-9]{1,18}")


def read_gal(path: Path, options: ReadingOptions, limits: Limits) -> Arrays:
    """Each unit has a line with its id and count of neighbours, then a line of their ids. Units keep that order."""
    n, text = _declared_and_lines(path, limits)
    place: dict[str, int] = {}
    lists: list[Row] = []
    remaining = ((number, line.split()) for number, line in text)
    for number, cells in remaining:
        if len(cells) != 2 or not _COUNT.fullmatch(cells[1]):
            raise unreadable(f"Line {number} of this GAL file must hold a unit's id and its number of neighbours.")
        if cells[0] in place:
            raise unreadable(f"Line {number} lists the unit {quoted(cells[0])} a second time.")
        place[cells[0]], count = len(place), int(cells[1])
        lists.append(next(remaining, (0, [])) if count else (number, []))
        if len(lists[-1][1]) != count:
            found = f"line {lists[-1][0]} lists {len(lists[-1][1])}" if lists[-1][0] else "the file is truncated"
            raise unreadable(f"Line {number} announces {count} neighbours, but {found}.")
    if len(place) != n:
        raise unreadable(f"The header of this GAL file declares {n} units, but {len(place)} follow.")
    for number, neighbours in lists:
        if unknown := [unit for unit in neighbours if unit not in place]:
            raise unreadable(f"Line {number} names the neighbour {quoted(unknown[0])}, which is not among the units.")
    links = [(number, unit, place[other]) for unit, (number, neighbours) in enumerate(lists) for other in neighbours]
    lines, units, others = np.array(links, np.int64).reshape(-1, 3).T
    return _weights(n, lines, units, others, np.ones(len(lines)))


def read_gwt(path: Path, options: ReadingOptions, limits: Limits) -> Arrays:
    """Each line has a unit's id, a neighbour's id and the weight."""
    n, lines = _declared_and_lines(path, limits)
    if lines and (found := integer_links(lines, " ", 3)):
        numbers, ids, weights = found
        if ids.min() >= 0 and ids.max() < n + (base := int(ids.min() != 0)):
            return _weights(n, numbers, ids[:, 0] - base, ids[:, 1] - base, weights)
    rows = [(number, line.split()) for number, line in lines]
    weights = np.array([to_number(cells[-1], ".") for _, cells in rows])
    for (number, cells), weight in zip(rows, weights, strict=True):
        if len(cells) != 3 or not math.isfinite(weight) or "," in cells[2]:
            raise unreadable(f"Line {number} of this GWT file must hold two ids and a weight with a decimal point.")
    mentions = [cell for _, cells in rows for cell in cells[:2]]
    labels, nodes = number_nodes(mentions)
    if len(labels) > n:
        at = np.sort(np.unique(nodes, return_index=True)[1])[n]
        raise unreadable(
            f"Line {rows[at // 2][0]} brings one id too many, {quoted(mentions[at])}: the header declares {n} units."
        )
    # Units with no neighbours go unmentioned. Where the ids are plainly positions, those units keep theirs.
    if labels and all(map(_COUNT.fullmatch, labels)) and int(labels[-1]) < n + (base := int(labels[0] != "0")):
        nodes = np.array(labels, np.int64)[nodes] - base
    return _weights(n, np.array([number for number, _ in rows]), nodes[::2], nodes[1::2], weights)


def _declared_and_lines(path: Path, limits: Limits) -> tuple[int, list[Line]]:
    lines = read_lines(path, limits, bytes_per_character=50)
    number, header = (lines[0][0], lines[0][1].split()) if lines else (1, [""])
    count = header[1] if len(header) > 1 and header[0] == "0" else header[0] if len(header) == 1 else ""
    if not _COUNT.fullmatch(count):
        raise unreadable(f"Line {number} must be the header: the number of units, or '0 COUNT NAME KEY'.")
    limits.require_sparse((int(count), int(count)), len(lines))
    return int(count), lines[1:]


def _weights(n: int, lines: Array, units: Array, others: Array, weights: Array) -> Arrays:
    if (pair := first_repeat(units * n + others)) is not None:
        raise unreadable(f"Line {lines[pair[1]]} repeats a neighbour that line {lines[pair[0]]} already gave.")
    return {None: Loaded(checked_sparse((n, n), units, others, weights, "The weights matrix"))}
