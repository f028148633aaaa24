"""The query and the envelope of a listing."""

from pydantic import ConfigDict, Field

from app.model import Input, Output
from app.storage.pages import CURSOR


class Paging(Input):
    # Everything in a query is text.
    model_config = ConfigDict(strict=False)

    limit: int = Field(100, ge=1, le=1000)
    """The most items on a page."""
    cursor: str | None = Field(None, pattern=CURSOR)
    """The `next_cursor` of the page before."""


class Page(Output):
    next_cursor: str | None
    """Pass it as `cursor` for the next page; null on the last."""
