"""Many determinants in one job."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError, ValidatorFunctionWrapHandler, WrapValidator
from pydantic_core import PydanticCustomError

from app.errors import ProblemError
from app.estimation.batch_table import BatchResult, BatchTable
from app.estimation.determinants import estimate
from app.estimation.goal import Setting
from app.estimation.methods import MethodSpec
from app.estimation.methods.auto import Auto
from app.estimation.request import JobRequest, Report, refusal
from app.linalg.budget import OutOfTimeError, out_of_time
from app.linalg.matrix import Matrix
from app.linalg.stacks import LARGEST_STACKED_ORDER
from app.linalg.types import Array
from app.matrices import QuotientSpec
from app.matrices.arrays import tensor
from app.matrices.base import Kind, Quotient, Sources, shape_text, square
from app.matrices.dense import Dense
from app.matrices.loaded import Loaded
from app.matrices.references import File, Reference, Stored, Url, load
from app.matrices.residual import Residual

_LEAST_ITEM_SECONDS = 1.0
_REPORT_SECONDS = 1.0
_MOST_REPORTED_ITEMS = 10**5


def _item_or_problem(item: object, validate: ValidatorFunctionWrapHandler) -> object:
    try:
        return validate(item)
    except ValidationError as error:
        return refusal(error.errors(include_url=False), item, whole="matrix")


def _list_or_stack(matrices: object, validate: ValidatorFunctionWrapHandler) -> object:
    """Try only the member of the union that applies, so that only its errors are reported."""
    if not matrices or not isinstance(matrices, list | dict):
        raise ValueError("expected a list of matrices, a stored, file or url 3-D array, or a residual")
    if isinstance(matrices, list):
        # Rows of one shape are read in bulk. Anything else is read item by item, so that each gets its own error.
        with suppress(PydanticCustomError):
            if (stack := tensor(matrices)).ndim == 3 and stack.shape[1] == stack.shape[2]:
                return Loaded(stack)
    return (_ITEMS if isinstance(matrices, list) else _STACK).validate_python(matrices)


_Items = list[Annotated[QuotientSpec, WrapValidator(_item_or_problem)]]
_Stack = Annotated[Stored | File | Url | Residual, Field(discriminator="kind")]
_ITEMS, _STACK = TypeAdapter[Any](_Items), TypeAdapter[Any](_Stack)


class BatchRequest(JobRequest):
    matrices: Annotated[_Items | _Stack, WrapValidator(_list_or_stack)] = Field(examples=[[[[2]], [[1, 2], [3, 4]]]])
    """A list of matrices, one 3-D array, or one `residual` whose `at` has a leading batch axis."""
    method: MethodSpec = Field(default_factory=lambda: Auto(name="auto"))
    """Used for every item. The tolerance, or `samples`, holds for each."""

    def run(self, sources: Sources, report: Report) -> BatchResult:
        table, pending = self._start(sources)
        budget, next_report = sources.budget, _REPORT_SECONDS
        # Equal shares keep one hard item from starving the rest, and unlike the time left they do not vary by run.
        share = max(budget.seconds / max(len(pending), 1), min(_LEAST_ITEM_SECONDS, budget.seconds))
        table.fail(list(pending), out_of_time())
        for index, build in pending.items():
            if budget.elapsed > budget.seconds:
                table.timed_out = True
                break
            try:
                setting = replace(Setting.of(self, budget.share(share)), item=index)
                table.fill(index, estimate(build(), self.method, setting, lambda _: None))
            except OutOfTimeError:
                table.timed_out = True
            except ProblemError as problem:
                table.fail([index], problem)
            if budget.elapsed > next_report and len(table.errors) <= _MOST_REPORTED_ITEMS:
                report(table.result(self, self.method.name, budget, finished=False))
                next_report = budget.elapsed + _REPORT_SECONDS
        return table.result(self, self.method.name, budget, finished=True)

    def _start(self, sources: Sources) -> tuple[BatchTable, dict[int, Callable[[], Quotient]]]:
        """The table with all that is settled at once, and a builder for each other item."""
        if isinstance(self.matrices, Residual):
            builders = self.matrices.batch(sources)
            return BatchTable(len(builders), sources.budget), {
                at: partial(_alone, build) for at, build in enumerate(builders)
            }
        if isinstance(self.matrices, Reference | Loaded):
            stack = load(self.matrices, sources).entries
            if stack.ndim != 3 or stack.shape[1] != stack.shape[2]:
                raise ProblemError("not_square", f"The array has shape {shape_text(stack.shape)}, not items × n × n.")
            table = BatchTable(len(stack), sources.budget)
            left = self._settle(table, np.arange(len(stack)), stack)
            return table, {at: partial(_alone, partial(_checked, stack[at])) for at in left}
        items: list[Kind | ProblemError] = list(self.matrices)
        table, pending = BatchTable(len(items), sources.budget), {}
        by_shape: dict[tuple[int, ...], dict[int, Array]] = defaultdict(dict)
        for at, item in enumerate(items):
            if isinstance(item, ProblemError):
                table.fail([at], item)
                continue
            pending[at] = partial(item.quotient, sources, similar=True)
            if (
                isinstance(item, Dense)
                and item.imag is None
                and len(item.values) == item.values.shape[1] <= LARGEST_STACKED_ORDER
            ):
                by_shape[item.values.shape][at] = item.values
        for group in by_shape.values():
            for at in group.keys() - self._settle(table, np.array(list(group)), np.array(list(group.values()))):
                del pending[at]
        return table, dict(pending)

    def _settle(self, table: BatchTable, indices: Array, stack: Array) -> list[int]:
        """Fill in what the kernel for small matrices can, and return the indices that remain."""
        if self.method.name in ("auto", "exact") and stack.shape[1] <= LARGEST_STACKED_ORDER:
            indices = table.fill_stack(indices, stack, self)
        return list(indices.tolist())


def _alone(build: Callable[[], Matrix]) -> Quotient:
    return Quotient([(1, build())])


def _checked(entries: Array) -> Matrix:
    if not (finite := np.isfinite(entries)).all():
        row, column = np.unravel_index(finite.argmin(), finite.shape)
        raise ProblemError("not_finite", f"Row {row}, column {column} is NaN or infinite.")
    return square(entries)
