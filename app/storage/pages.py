"""Listings, newest first. A cursor names the last row seen, so rows that come and go do not shift the pages."""

from typing import Any

from sqlalchemy import Connection, Row, Select, Table, tuple_

CURSOR = r"^[0-9]{1,12}\.[0-9]{1,12}_[0-9a-f]{32}$"


def page(
    connection: Connection, query: Select[Any], table: Table, limit: int, cursor: str | None
) -> tuple[list[Row[Any]], str | None]:
    """The rows, and the cursor of the next page if there is one. `query` must select `created_at` and `id`."""
    if cursor:
        time, _, last = cursor.partition("_")
        query = query.where(tuple_(table.c.created_at, table.c.id) < (float(time), last))
    rows = list(connection.execute(query.order_by(table.c.created_at.desc(), table.c.id.desc()).limit(limit + 1)))
    return rows[:limit], f"{rows[limit - 1].created_at!r}_{rows[limit - 1].id}" if len(rows) > limit else None
