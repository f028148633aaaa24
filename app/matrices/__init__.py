"""The kinds of matrix that a request can name. A new kind is one file and one entry in `_Kinds`."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from app.matrices.affine import Affine
from app.matrices.dense import Dense
from app.matrices.gallery import Gallery
from app.matrices.sparse import Sparse
from app.matrices.stored import Stored

_Kinds = Annotated[Dense | Sparse | Stored | Gallery | Affine, Field(discriminator="kind")]


def _spell_out(matrix: object) -> object:
    if not isinstance(matrix, list | dict):
        raise ValueError("expected a list of rows, or an object with a kind")
    return {"kind": "dense", "values": matrix} if isinstance(matrix, list) else matrix


MatrixSpec = Annotated[_Kinds, BeforeValidator(_spell_out, json_schema_input_type=list[list[float]] | _Kinds)]

Affine.model_rebuild()
