"""The kinds of matrix that a request can name. A new kind is one file and one entry in `_Matrices`."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from app.matrices.affine import Affine
from app.matrices.dense import Dense
from app.matrices.gallery import Gallery
from app.matrices.kernel import Kernel
from app.matrices.kronecker import Kronecker
from app.matrices.laplacian import Laplacian
from app.matrices.low_rank import LowRank
from app.matrices.ratio import Ratio
from app.matrices.references import File, Stored, Url
from app.matrices.residual import Residual
from app.matrices.row_standardized import RowStandardized
from app.matrices.sparse import Sparse

_Matrices = (
    Dense | Sparse | Stored | File | Url | Gallery | Affine | RowStandardized | Kernel | Residual | Kronecker | LowRank
)
_MatrixKinds = Annotated[_Matrices, Field(discriminator="kind")]
_AllKinds = Annotated[_Matrices | Laplacian | Ratio, Field(discriminator="kind")]


def _spell_out(matrix: object) -> object:
    if not isinstance(matrix, list | dict):
        raise ValueError("expected a list of rows, or an object with a kind")
    return {"kind": "dense", "values": matrix} if isinstance(matrix, list) else matrix


def _matrices_only(matrix: object) -> object:
    if isinstance(matrix, dict) and (kind := matrix.get("kind")) in ("laplacian", "ratio"):
        raise ValueError(f"a {kind} is a number, not a matrix; it serves determinants, and nests only in a ratio")
    return _spell_out(matrix)


MatrixSpec = Annotated[
    _MatrixKinds, BeforeValidator(_matrices_only, json_schema_input_type=list[list[float]] | _MatrixKinds)
]
QuotientSpec = Annotated[_AllKinds, BeforeValidator(_spell_out, json_schema_input_type=list[list[float]] | _AllKinds)]

for _nesting in (Affine, RowStandardized, Kronecker, LowRank, Laplacian, Ratio):
    _nesting.model_rebuild()
