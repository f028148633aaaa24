"""Base classes of everything that crosses the wire."""

from pydantic import BaseModel, ConfigDict, ValidationError, ValidatorFunctionWrapHandler, WrapValidator


class Input(BaseModel):
    """Strict, so that a typo, a quoted number or a boolean cannot pass."""

    model_config = ConfigDict(
        frozen=True, strict=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )


class Output(BaseModel):
    """Infinities and NaNs are written as null."""

    model_config = ConfigDict(ser_json_inf_nan="null", use_attribute_docstrings=True)

    def to_json(self) -> bytes:
        return self.__pydantic_serializer__.to_json(self)


def one_message(expected: str) -> WrapValidator:
    """For a union, in place of one complaint from each of its members."""

    def validate(value: object, handler: ValidatorFunctionWrapHandler) -> object:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(f"expected {expected}") from None

    return WrapValidator(validate)
