"""The kinds that point to a file, and the arrays that other kinds take: a nested list, or one of these."""

import base64
import binascii
from abc import abstractmethod
from typing import Annotated, Any, Literal

import numpy as np
import scipy.sparse as sp
from pydantic import Field, ValidatorFunctionWrapHandler, WrapValidator

from app.errors import ProblemError
from app.linalg.matrix import Matrix
from app.linalg.types import Array
from app.matrices.arrays import tensor
from app.matrices.base import MatrixKind, Sources, square
from app.matrices.loaded import Loaded, ReadingOptions

_TABLE_HINT = " Read an edge list with format=edges, and a table whose rows are labelled with index_column=true."


class Reference(MatrixKind):
    name: str | None = Field(None, max_length=1000)
    """Which array, if the file holds several."""

    @abstractmethod
    def load(self, sources: Sources) -> Loaded: ...

    def build(self, sources: Sources, *, similar: bool = False) -> Matrix:
        loaded = self.load(sources)
        return square(loaded.as_matrix(), _TABLE_HINT if loaded.table else "")


class Stored(Reference):
    """A file uploaded to /v1/matrices."""

    kind: Literal["stored"]
    id: str = Field(max_length=200)
    """The id that the upload returned."""

    def load(self, sources: Sources) -> Loaded:
        return sources.loader.stored(self.id, self.name)


class File(Reference, ReadingOptions):
    """Any file that can be uploaded, inline."""

    kind: Literal["file"]
    base64: str
    """The file's bytes."""

    def load(self, sources: Sources) -> Loaded:
        try:
            content = base64.b64decode("".join(self.base64.split()), validate=True)
        except (binascii.Error, ValueError):
            raise ProblemError("invalid_request", "base64: the text is not valid Base64.") from None
        return sources.loader.file(content, self.reading_options(), self.name)


class Url(Reference, ReadingOptions):
    """A file that the server fetches. It must lie under one of DETSERVE_URL_PREFIXES."""

    kind: Literal["url"]
    url: str = Field(max_length=8192)
    """An http or https address."""

    def load(self, sources: Sources) -> Loaded:
        return sources.loader.url(self.url, self.reading_options(), self.name)


_References = Annotated[Stored | File | Url, Field(discriminator="kind")]


def _list_or_reference(value: object, validate: ValidatorFunctionWrapHandler) -> object:
    if not isinstance(value, list | dict):
        raise ValueError("expected a nested list of numbers, or a stored, file or url object")
    return Loaded(tensor(value)) if isinstance(value, list) else validate(value)


# A nested list validates to a `Loaded`, which pydantic's annotation cannot say.
ArraySpec = Annotated[_References, WrapValidator(_list_or_reference, json_schema_input_type=list[Any] | _References)]


def load(spec: Reference | Loaded, sources: Sources) -> Loaded:
    return spec if isinstance(spec, Loaded) else spec.load(sources)


def as_dense(entries: Any, sources: Sources, field: str, *, real: bool = True) -> Array:
    if real and entries.dtype.kind == "c":
        raise ProblemError("invalid_request", f"{field}: the array is complex; it must be real.")
    if sp.issparse(entries):
        sources.budget.require_memory(16 * entries.shape[0] * entries.shape[1], f"The array {field}")
        entries = entries.toarray()
    return np.asarray(entries)


def dense_array(spec: Reference | Loaded, sources: Sources, field: str, *, real: bool = True) -> Array:
    return as_dense(load(spec, sources).whole(), sources, field, real=real)
