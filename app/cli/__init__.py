"""The `detserve` command."""

import typer

from app.cli.estimate import estimate
from app.cli.server import key, schema, serve

cli = typer.Typer(
    help="Determinants over HTTP.", no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)
for _command in (serve, estimate, key, schema):
    cli.command()(_command)
