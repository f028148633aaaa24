"""The commands that start a server and describe it."""

import json
import math
import os
import secrets
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer
from pydantic import SecretStr, ValidationError

from app import logs
from app.settings import Settings

_CLOSING_SECONDS = 2


def serve(
    host: Annotated[str, typer.Option(help="Any address but loopback makes a key required.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, envvar="DETSERVE_PORT")] = 8000,
) -> None:
    """Start the server and its workers."""
    # A container's first process hears only signals that it handles. uvicorn takes this one over while it serves,
    # and raises it again once it has shut down.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    settings = read_settings()
    # Importing the application reads the settings, so it waits until they are known to be valid.
    import uvicorn

    from app.api.access import is_loopback
    from app.main import create_app

    if not settings.api_keys and not is_loopback(host):
        settings = settings.model_copy(update={"api_keys": (SecretStr(_kept_key(settings.data_dir)),)})
        typer.echo("Requests need the header 'Authorization: Bearer KEY'. Run 'detserve key' to read KEY.", err=True)
    logs.configure()
    patience = math.ceil(settings.drain_seconds) + _CLOSING_SECONDS
    uvicorn.run(create_app(settings), host=host, port=port, log_config=None, timeout_graceful_shutdown=patience)


def key() -> None:
    """Print the key that a server on a public address uses when DETSERVE_API_KEYS is not set."""
    settings = read_settings()
    if settings.api_keys:
        typer.echo("DETSERVE_API_KEYS is set, so the server uses those keys.", err=True)
        raise typer.Exit(1)
    typer.echo(_kept_key(settings.data_dir))


def schema() -> None:
    """Print the OpenAPI schema."""
    from app.main import app

    typer.echo(json.dumps(app.openapi(), indent=2))


def read_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        for fault in error.errors():
            typer.echo(f"DETSERVE_{str(fault['loc'][0]).upper()}: {fault['msg']}", err=True)
        raise typer.Exit(2) from None


def _kept_key(data_dir: Path) -> str:
    path = data_dir / "api-key"
    if not path.exists() or not path.read_text().strip():
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
            file.write(secrets.token_urlsafe(32) + "\n")
    return path.read_text().strip()
