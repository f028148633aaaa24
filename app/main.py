"""The ASGI application: `uvicorn app.main:app`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from app.api import estimates, health, jobs, limits, matrices, page
from app.api.access import AccessRule
from app.api.problems import install_handlers
from app.api.schema import describe
from app.api.service import Service
from app.api.telemetry import Observed
from app.settings import Settings


def create_app(settings: Settings | None = None) -> FastAPI:
    service = Service(settings or Settings())

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, Service]]:
        async with service.running():
            yield {"service": service}

    app: FastAPI = FastAPIOffline(
        title="detserve",
        version=version("detserve"),
        summary="Determinants over HTTP, with intervals that cover sampling, truncation and rounding.",
        lifespan=lifespan,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False},
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.add_middleware(AccessRule, keys=service.settings.api_keys)
    app.add_middleware(Observed, metrics=service.metrics)
    install_handlers(app)
    for routes in (estimates, jobs, matrices, limits, health, page):
        app.include_router(routes.router)
    describe(app)
    return app


app = create_app()
