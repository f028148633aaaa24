"""A bar on standard error, where that is a terminal or a notebook."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from detserve_client.wire.script import Json


@contextmanager
def progress_bar(fields: Json, enabled: bool) -> Iterator[Callable[[Json], None]]:
    """Yields a function that shows a job. The bar appears with its first call, so a quick job shows nothing."""
    with ExitStack() as stack:
        bar: Progress | None = None

        def show(job: Json) -> None:
            nonlocal bar
            if bar is None:
                bar = stack.enter_context(_new_bar(enabled))
            text, done = _progress_of(job, fields)
            bar.update(bar.task_ids[0], description=text, total=None if done is None else 1, completed=done or 0)

        yield show


def _new_bar(enabled: bool) -> Progress:
    console = Console(stderr=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn())
    hidden = not (enabled and (console.is_terminal or console.is_jupyter))
    bar = Progress(*columns, console=console, transient=True, disable=hidden)
    bar.add_task("", total=None)
    return bar


def _progress_of(job: Json, fields: Json) -> tuple[str, float | None]:
    result, text, done = job["result"] or {}, job["status"], None
    low, high = (result.get("interval", {}).get(end) for end in ("low", "high"))
    if low is not None and high is not None and high > low:
        half, value = (high - low) / 2, result["log_abs_det"]
        text, done = f"{value:.8g} ± {half:.2g}", min(_tolerance(value, fields) / half, 1) ** 2
    if result and fields.get("samples"):
        done = result["samples"] / fields["samples"]
    return text, done


def _tolerance(value: float, fields: Json) -> float:
    atol, rtol = fields.get("atol"), fields.get("rtol")
    atol, rtol = (0.01, 1e-4) if atol is rtol is None else (atol or 0, rtol or 0)
    return float(max(atol, rtol * abs(value)))
