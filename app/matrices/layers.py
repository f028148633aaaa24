"""The layers of a residual block, with PyTorch's conventions."""

import math
from collections.abc import Callable
from typing import Literal, Self

import numpy as np
from pydantic import model_validator
from scipy.special import expit, ndtr

from app.errors import ProblemError
from app.linalg.layer_maps import Convolution, LastAxis, Map, Pointwise, Shape
from app.linalg.types import Array
from app.matrices.base import Sources, shape_text
from app.matrices.references import ArraySpec, dense_array
from app.model import Input

# Two blocks of probes in double precision, for each of two threads.
_BYTES_PER_UNIT = 2 * 16 * 8 * 2

# A layer with its weights loaded: from its input to its output and its derivative there.
Step = Callable[[Array], tuple[Array, Map]]


class _Weighted(Input):
    weight: ArraySpec
    """Shaped as in PyTorch."""
    bias: ArraySpec | None = None
    """One for each output."""

    def _arrays(self, sources: Sources, place: str, axes: str) -> tuple[Array, Array]:
        weight = dense_array(self.weight, sources, f"{place}.weight")
        if weight.ndim != len(axes.split(" × ")):
            raise _misfit(f"{place}.weight", weight.shape, f"it must be {axes}")
        bias = np.zeros(len(weight)) if self.bias is None else dense_array(self.bias, sources, f"{place}.bias")
        # Text and MATLAB files keep a vector as one row or one column.
        if bias.size != len(weight) or bias.size not in (*bias.shape, 1):
            raise _misfit(f"{place}.bias", bias.shape, f"it needs {len(weight)} entries")
        return weight, bias.ravel()


def _misfit(place: str, shape: Shape, cause: str) -> ProblemError:
    return ProblemError("invalid_request", f"{place} has shape {shape_text(shape)}, but {cause}.")


class Linear(_Weighted):
    """`weight` is outputs × inputs."""

    type: Literal["linear"]

    def load(self, sources: Sources, place: str) -> Step:
        weight, bias = self._arrays(sources, place, "outputs × inputs")

        def step(x: Array) -> tuple[Array, Map]:
            if x.shape[-1] != weight.shape[1]:
                raise _misfit(f"{place}.weight", weight.shape, f"its input has shape {shape_text(x.shape)}")
            sources.budget.require_memory(
                _BYTES_PER_UNIT * x.size / x.shape[-1] * len(weight), f"The output of {place}"
            )
            return x @ weight.T + bias, LastAxis(weight)

        return step


class Conv2d(_Weighted):
    """Stride 1 and "same" zero padding. `weight` is output channels × input channels × height × width."""

    type: Literal["conv2d"]

    def load(self, sources: Sources, place: str) -> Step:
        weight, bias = self._arrays(sources, place, "outputs × inputs × height × width")
        convolution = Convolution(weight, ((weight.shape[2] - 1) // 2, (weight.shape[3] - 1) // 2))
        channels = len(weight) + min(weight.shape[:2]) * weight[0, 0].size

        def step(x: Array) -> tuple[Array, Map]:
            if len(x) != weight.shape[1]:
                raise _misfit(f"{place}.weight", weight.shape, f"its input has {len(x)} channels")
            sources.budget.require_memory(_BYTES_PER_UNIT * channels * x[0].size, f"The output of {place}")
            return convolution.apply(x[..., None])[..., 0] + bias[:, None, None], convolution

        return step


class Activation(Input):
    type: Literal["activation"]
    name: Literal["tanh", "sigmoid", "relu", "elu", "softplus", "silu", "gelu", "lipswish"]
    """The function, applied to each entry."""
    beta: float | None = None
    """For `lipswish`, x·sigmoid(beta·x)/1.1; 1 if absent."""

    @model_validator(mode="after")
    def _beta_applies(self) -> Self:
        if self.beta is not None and self.name != "lipswish":
            raise ValueError(f"beta belongs to lipswish, not to {self.name}")
        return self

    def load(self, sources: Sources, place: str) -> Step:
        def step(x: Array) -> tuple[Array, Map]:
            value, slope = self._value_and_slope(x)
            return value, Pointwise(slope)

        return step

    def _value_and_slope(self, x: Array) -> tuple[Array, Array]:
        match self.name:
            case "tanh":
                return np.tanh(x), 1 - np.tanh(x) ** 2
            case "sigmoid":
                return expit(x), expit(x) * expit(-x)
            case "relu":
                return np.maximum(x, 0), np.heaviside(x, 0)
            case "elu":
                return np.where(x > 0, x, np.expm1(np.minimum(x, 0))), np.exp(np.minimum(x, 0))
            case "softplus":
                return np.logaddexp(0, x), expit(x)
            case "gelu":
                return x * ndtr(x), ndtr(x) + x * np.exp(-x * x / 2) / math.sqrt(2 * math.pi)
            case "silu" | "lipswish":
                beta, divisor = 1 if self.beta is None else self.beta, 1.1 if self.name == "lipswish" else 1
                gate = expit(beta * x)
                return x * gate / divisor, gate * (1 + beta * x * (1 - gate)) / divisor
