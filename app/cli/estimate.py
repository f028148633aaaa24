"""`detserve estimate`: one file's determinant, in a terminal."""

import json
import math
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.text import Text

from app.cli.server import read_settings
from app.errors import ProblemError

_REFUSED, _UNCONVERGED, _INTERRUPTED = 1, 3, 130
_PICTURES = (".svg", ".png", ".pdf")


def _option(text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, show_default=False, **more)


def estimate(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="Any file that can be uploaded.")],
    method: Annotated[str, typer.Option(help="A name, or a JSON object with a name and options.")] = "auto",
    atol: Annotated[float | None, _option("The half-width wanted, in nats.")] = None,
    rtol: Annotated[float | None, _option("The half-width wanted, relative to log|det|.")] = None,
    samples: Annotated[int | None, _option("Draw exactly this many samples instead.")] = None,
    confidence: Annotated[float | None, _option("The interval's level; 0.95 if absent.")] = None,
    max_seconds: Annotated[float | None, _option("Settle for the interval reached by then.")] = None,
    seed: Annotated[int | None, _option("The same seed gives the same answer.")] = None,
    name: Annotated[str | None, _option("Which array, if the file holds several.")] = None,
    laplacian: Annotated[bool, _option("Count the spanning trees of this graph.", "--laplacian")] = False,
    file_format: Annotated[str | None, _option("Needed only for an edge list: edges.", "--format")] = None,
    header: Annotated[bool | None, _option("Whether a table's first row names its columns.")] = None,
    index_column: Annotated[bool | None, _option("Whether a table's first column labels its rows.")] = None,
    decimal: Annotated[str | None, _option("A table's decimal mark.")] = None,
    url: Annotated[str | None, _option("Use this server instead of this machine.")] = None,
    key: Annotated[str | None, _option("The server's key.", envvar="DETSERVE_API_KEY")] = None,
    as_json: Annotated[bool, _option("Print the whole result, or the problem, as JSON.", "--json")] = False,
    plot: Annotated[
        Path | None, _option("Draw the convergence in this .svg, .png or .pdf file.", dir_okay=False)
    ] = None,
) -> None:
    """Find the determinant of the matrix in a file.

    Exits with 0 for an answer, 1 for a refusal, 2 for a wrong option,
    3 if the accuracy was not reached, and 130 if interrupted.
    """
    if plot and not (plot.suffix.lower() in _PICTURES and plot.parent.is_dir()):
        raise typer.BadParameter("it must end in .svg, .png or .pdf, in a folder that exists", param_hint="--plot")
    try:
        chosen = json.loads(method) if method.lstrip().startswith("{") else method
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--method") from None
    fields = _given(
        method=chosen, atol=atol, rtol=rtol, samples=samples, confidence=confidence, max_seconds=max_seconds, seed=seed
    )
    reading = _given(format=file_format, header=header, index_column=index_column, decimal=decimal)

    def request(matrix_id: str) -> dict[str, Any]:
        matrix = _given(kind="stored", id=matrix_id, name=name)
        return {"matrix": {"kind": "laplacian", "matrix": matrix} if laplacian else matrix} | fields

    result: dict[str, Any] = {}
    status = 0
    try:
        with Console(stderr=True).status("Reading") as line:

            def show(latest: dict[str, Any]) -> None:
                result.update(latest)
                line.update(Text(f"{_headline(result)} after {result['samples']:,} samples"))

            # Either import takes a second, and only one is needed.
            if url:
                from app.cli.on_server import estimate_on_server

                estimate_on_server(url, key, file, reading, request, show)
            else:
                from app.cli.in_process import estimate_in_process

                estimate_in_process(read_settings(), file, reading, request, show)
    except ProblemError as problem:
        typer.echo(
            json.dumps({"code": problem.code, "detail": problem.detail}) if as_json else problem.detail, err=not as_json
        )
        raise typer.Exit(_REFUSED) from None
    except KeyboardInterrupt:
        status = _INTERRUPTED
    if result:
        result["stop_reason"] = result["stop_reason"] or "cancelled"
        typer.echo(json.dumps(result) if as_json else _summary(result))
    if result and plot:
        from app.plots import draw

        plot.write_bytes(draw(result, plot.suffix.lower()[1:]))
    raise typer.Exit(status or (0 if result.get("converged") else _UNCONVERGED))


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _headline(result: dict[str, Any]) -> str:
    value, low, high = result["log_abs_det"], result["interval"]["low"], result["interval"]["high"]
    if value is None:
        return "det = 0: the matrix is singular to working precision"
    if low is None or high is None:
        low, high = -math.inf if low is None else low, math.inf if high is None else high
        return f"log|det| ≈ {value:.8g}, between {low:.8g} and {high:.8g}"
    half = (high - low) / 2
    return f"log|det| = {value:.{min(max(1 - math.floor(math.log10(half or 1e-12)), 0), 12)}f} ± {half:.2g}"


def _summary(result: dict[str, Any]) -> str:
    lines, digits = [_headline(result)], 3 if result["samples"] else 9
    if result["log_abs_det"] is not None:
        if result["phase"] is None:
            lines.append("sign: " + {1: "positive", -1: "negative", None: "unknown"}[result["sign"]])
        else:
            lines.append(f"phase: {result['phase']:.9g}")
        if result["determinant"] is not None:
            lines.append(f"{'|det|' if result['sign'] is None else 'det'}: {result['determinant']:.{digits}g}")
    cost = (
        f"{result['samples']:,} samples, {result['interval']['confidence']:.4g} confidence, seed {result['seed']}, "
        if result["samples"]
        else ""
    )
    lines.append(f"{result['method']}: n = {result['n']:,}, {cost}{result['seconds']:.2g} s")
    return "\n".join(lines + [notice["message"] for notice in result["warnings"]])
