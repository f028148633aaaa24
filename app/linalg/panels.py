"""The product of a dense matrix with a narrow block.

BLAS first repacks the whole matrix, which for 16 probes costs as much as the product. This reads it once, converts
it on the way, and so needs no copy in single precision either.
"""

from collections.abc import Callable

from llvmlite import binding
from numba import float64

from app.linalg.blocks import new_block
from app.linalg.compiled import FLOATS, helper, kernel, reads, unsigned, writes
from app.linalg.lanes import LANES, add_product, loader, prefetch, store
from app.linalg.types import Array

PANEL_ROWS = 8
_MANY_REGISTERS = bool(binding.get_host_cpu_features().get("avx512f"))
_PANEL_COLUMNS = 512
# The padding keeps a panel's rows off each other's cache lines.
_STRIDE = _PANEL_COLUMNS + LANES


def multiply_rows(rows: Array, x: Array) -> Array:
    """rows @ x, in the precision of x."""
    product = new_block(len(rows) + -len(rows) % PANEL_ROWS, x.shape[1], x.dtype)
    _multiply_rows(rows.reshape(-1), x, product, new_block(PANEL_ROWS, _STRIDE, x.dtype).reshape(-1))
    return product[: len(rows)]


def _panel_product(count: int) -> Callable[..., None]:
    load = loader(count)

    @helper
    def add(panel: Array, down: int, across: int, x: Array, product: Array, ahead: Array, leap: int) -> None:
        width, line = x.shape[1], 0
        # The fetching is spread over the columns, so that memory works while the arithmetic does.
        turn = 7 if width >= 8 * count else 3 if width >= 4 * count else 1 if width >= 2 * count else 0
        for column in range(0, width, count):
            a, b = load(product, column), load(product, column + width)
            c, d = load(product, column + 2 * width), load(product, column + 3 * width)
            e, f = load(product, column + 4 * width), load(product, column + 5 * width)
            g, h = load(product, column + 6 * width), load(product, column + 7 * width)
            for step in range(len(x)):
                if leap and not step & turn and line < len(x):
                    prefetch(ahead, (line & 7) * leap + (line & ~7))
                    line += 1
                lanes, at = load(x, step * width + column), step * across
                a = add_product(a, panel[unsigned(at)], lanes)
                b = add_product(b, panel[unsigned(at + down)], lanes)
                c = add_product(c, panel[unsigned(at + 2 * down)], lanes)
                d = add_product(d, panel[unsigned(at + 3 * down)], lanes)
                e = add_product(e, panel[unsigned(at + 4 * down)], lanes)
                f = add_product(f, panel[unsigned(at + 5 * down)], lanes)
                g = add_product(g, panel[unsigned(at + 6 * down)], lanes)
                h = add_product(h, panel[unsigned(at + 7 * down)], lanes)
            for row, total in enumerate((a, b, c, d, e, f, g, h)):
                store(product, column + row * width, total)

    return add


_add_narrow, _add_wide = _panel_product(LANES), _panel_product(2 * LANES)


@helper
def add_panel_product(panel: Array, down: int, across: int, x: Array, product: Array, ahead: Array, leap: int) -> None:
    """Add panel·x to the first eight rows of `product`. The panel's entries lie `down` and `across` apart.

    Meanwhile fetch as much of `ahead`, whose rows lie `leap` apart, as a panel holds.
    """
    if _MANY_REGISTERS and x.itemsize == 4 and x.shape[1] % (2 * LANES) == 0:
        _add_wide(panel, down, across, x, product, ahead, leap)
    else:
        _add_narrow(panel, down, across, x, product, ahead, leap)


@kernel(*[(reads(float64), reads(real, 2), writes(real, 2), writes(real)) for real in FLOATS], allocates=False)
def _multiply_rows(entries: Array, x: Array, product: Array, panel: Array) -> None:
    n = len(x)
    count = len(entries) // n
    for first in range(0, n, _PANEL_COLUMNS):
        part = x[first : first + _PANEL_COLUMNS]
        for top in range(0, count, PANEL_ROWS):
            for row in range(min(PANEL_ROWS, count - top)):
                to, origin = unsigned(row * _STRIDE), unsigned((top + row) * n + first)
                for at in range(unsigned(len(part))):
                    panel[to + at] = entries[origin + at]
            add_panel_product(panel, _STRIDE, 1, part, product[top:], entries[(top + PANEL_ROWS) * n + first :], n)
