"""The methods that a request can name. A new method is one file, and one entry in each union here."""

from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator, Field

from app.estimation.methods.auto import Auto
from app.estimation.methods.chebyshev import Chebyshev, ChebyshevDiagnostics
from app.estimation.methods.exact import Exact, ExactDiagnostics
from app.estimation.methods.identity import IdentityDiagnostics
from app.estimation.methods.importance import Importance
from app.estimation.methods.power_series import PowerSeries, SeriesDiagnostics
from app.estimation.methods.slq import Slq, SlqDiagnostics
from app.estimation.methods.sphere import InverseSphere, Sphere

_Methods = Auto | Exact | Sphere | InverseSphere | Importance | PowerSeries | Slq | Chebyshev
MethodDiagnostics = Annotated[
    ExactDiagnostics | IdentityDiagnostics | SeriesDiagnostics | SlqDiagnostics | ChebyshevDiagnostics,
    Field(discriminator="method"),
]

METHOD_NAMES = tuple(get_args(method.model_fields["name"].annotation)[0] for method in get_args(_Methods))
_Tagged = Annotated[_Methods, Field(discriminator="name")]


def _spell_out(method: object) -> object:
    if not isinstance(method, str | dict):
        raise ValueError("expected a name, or an object with a name")
    return {"name": method} if isinstance(method, str) else method


MethodSpec = Annotated[_Tagged, BeforeValidator(_spell_out, json_schema_input_type=Literal[METHOD_NAMES] | _Tagged)]
