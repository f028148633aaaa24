"""A picture of a result: its running estimate, its curve or its items."""

import io
import threading
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtri

_MOST_POINTS, _MOST_PANELS = 1000, 4
_LOG_DET = "log |det|"
# Beyond this, the arithmetic of an axis overflows.
_LARGEST = 1e300

_drawing = threading.Lock()


def draw(result: dict[str, Any] | None, file_format: str = "svg") -> bytes:
    """From a result's JSON."""
    with (
        _drawing,
        matplotlib.rc_context({"svg.fonttype": "none", "axes.formatter.useoffset": False}),
        np.errstate(all="ignore"),
    ):
        figure = Figure(figsize=(7, 3.8), layout="constrained")
        if result is None:
            _say(figure, "No estimate")
        elif "powers" in result:
            panels = figure.subplots(min(len(result["powers"]), _MOST_PANELS), squeeze=False, sharex=True).flat
            for axes, power, trace, low, high in zip(
                panels, *(result[name] for name in ("powers", "sample_trace", "low", "high")), strict=False
            ):
                _convergence(axes, trace, low, high, result["confidence"], f"trace of power {power}")
                axes.label_outer()
        elif "interval" not in result:
            _columns(figure.subplots(), result)
        elif result["sample_trace"] and result["sample_trace"]["count"]:
            low, high, confidence = (result["interval"][name] for name in ("low", "high", "confidence"))
            _convergence(figure.subplots(), result["sample_trace"], low, high, confidence, _LOG_DET)
        else:
            value = result["log_abs_det"]
            _say(
                figure,
                "The matrix is singular"
                if value is None
                else f"{_LOG_DET} = {value:.10g}\n\nThere are no samples to draw.",
            )
        figure.savefig(picture := io.BytesIO(), format=file_format, dpi=130)
    return picture.getvalue()


def _say(figure: Figure, text: str) -> None:
    figure.text(0.5, 0.5, text, ha="center", va="center", fontsize=13, color="dimgrey")


def _thinned(*columns: list[Any]) -> Any:
    chosen = np.unique(np.linspace(0, len(columns[0]) - 1, _MOST_POINTS).astype(int)).tolist()
    values = np.array([[column[at] for at in chosen] for column in columns], float)
    return np.where(np.abs(values) < _LARGEST, values, np.nan)


def _convergence(
    axes: Axes, trace: dict[str, Any], low: float | None, high: float | None, confidence: float, label: str
) -> None:
    if not trace["count"]:
        return
    counts, estimates, errors = _thinned(trace["count"], trace["estimate"], trace["standard_error"])
    reach = ndtri((1 + confidence) / 2) * errors
    axes.fill_between(
        counts,
        estimates - reach,
        estimates + reach,
        alpha=0.2,
        linewidth=0,
        label=f"{100 * confidence:.4g}% band of sampling error",
    )
    axes.plot(counts, estimates, marker="." if len(counts) < 30 else None, label="running estimate")
    if low is not None and high is not None:
        axes.plot(counts[[-1, -1]], [low, high], color="black", marker="_", label="interval, with all errors")
    axes.set(xscale="log", xlabel="samples", ylabel=label)
    axes.legend(fontsize=8, frameon=False)


def _columns(axes: Axes, result: dict[str, Any]) -> None:
    name = next((name for name in ("rho", "shift") if result.get(name)), None)
    places = result[name] if name else list(range(len(result["low"])))
    points = _thinned(places, result["log_abs_det"], result["low"], result["high"])
    x, values, lows, highs = points[:, np.argsort(points[0])]
    if name:
        axes.fill_between(x, lows, highs, alpha=0.2, linewidth=0)
    else:
        axes.vlines(x, lows, highs, alpha=0.4)
    axes.plot(x, values, marker="." if not name or len(x) < 50 else None, linestyle="-" if name else "")
    axes.set(xlabel={"rho": "ρ", "shift": "s", None: "item"}[name], ylabel=_LOG_DET)
