"""A bar on standard error, where that is a terminal or a notebook."""

from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn


class Bar:
    """It appears with the first update, so a quick job shows nothing."""

    def __init__(self, fields: dict[str, Any], enabled: bool) -> None:
        self._fields, console = fields, Console(stderr=True)
        columns = (TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn())
        hidden = not (enabled and (console.is_terminal or console.is_jupyter))
        self._progress = Progress(*columns, console=console, transient=True, disable=hidden)
        self._task = self._progress.add_task("", total=None)

    def update(self, job: dict[str, Any]) -> None:
        result, text, done = job["result"] or {}, job["status"], None
        low, high = (result.get("interval", {}).get(end) for end in ("low", "high"))
        if low is not None and high is not None and high > low:
            half, value = (high - low) / 2, result["log_abs_det"]
            text, done = f"{value:.8g} ± {half:.2g}", min(self._tolerance(value) / half, 1) ** 2
        if result and self._fields.get("samples"):
            done = result["samples"] / self._fields["samples"]
        self._progress.update(self._task, description=text, total=None if done is None else 1, completed=done or 0)
        self._progress.start()

    def _tolerance(self, value: float) -> float:
        atol, rtol = self._fields.get("atol"), self._fields.get("rtol")
        atol, rtol = (0.01, 1e-4) if atol is rtol is None else (atol or 0, rtol or 0)
        return float(max(atol, rtol * abs(value)))

    def close(self) -> None:
        if self._progress.live.is_started:
            self._progress.stop()
