"""A log line and an id for each request, and Prometheus metrics."""

import logging
import re
import secrets
import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.jobs.record import Job
from app.jobs.scheduler import Scheduler

logger = logging.getLogger("detserve.requests")

_BUCKETS = (0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300, 3600)
_PLAIN_ID = re.compile(rb"[\w.-]{1,64}")
_METHODS = frozenset({"GET", "POST", "DELETE", "HEAD", "PUT", "PATCH", "OPTIONS"})


class Metrics:
    def __init__(self, scheduler: Scheduler) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "detserve_requests", "Requests answered.", ["method", "route", "status"], registry=registry
        )
        self.waits = Histogram(
            "detserve_request_seconds", "Time to answer.", ["route"], registry=registry, buckets=_BUCKETS
        )
        self._jobs = Counter("detserve_jobs", "Jobs ended.", ["kind", "method", "status"], registry=registry)
        self._runs = Histogram("detserve_job_seconds", "Running time.", ["method"], registry=registry, buckets=_BUCKETS)
        self._queued = Histogram("detserve_queue_seconds", "Time before starting.", registry=registry, buckets=_BUCKETS)
        pool = scheduler.pool
        for name, meaning, read in (
            ("queue_length", "Jobs and uploads waiting.", lambda: scheduler.waiting),
            ("running", "Jobs and uploads running.", lambda: len(scheduler.running)),
            ("workers_ready", "Warm local workers, the spare included.", lambda: pool.ready),
            ("workers_busy", "Local workers with a task.", lambda: pool.busy),
            ("worker_restarts", "Local workers replaced.", lambda: pool.restarts),
            ("cluster_slots", "Threads of Dask workers.", lambda: scheduler.cluster.slots if scheduler.cluster else 0),
        ):
            Gauge(f"detserve_{name}", meaning, registry=registry).set_function(read)

    def count_job(self, job: Job, method: str) -> None:
        self._jobs.labels(job.kind, method, job.status).inc()
        if job.started_at and job.finished_at:
            self._queued.observe(job.started_at - job.created_at)
            self._runs.labels(method).observe(job.finished_at - job.started_at)
        if job.error:
            logger.info("A job failed", extra={"fields": {"job": job.id, "code": job.error.code}})


class Observed:
    """Logs a route's pattern and not its path or query, so that nothing a client mistypes there is kept."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = dict(scope["headers"])
        request_id = headers.get(b"x-request-id", b"")
        if not _PLAIN_ID.fullmatch(request_id) or request_id in headers.get(b"authorization", b"").split():
            request_id = secrets.token_hex(8).encode()
        started, status = time.perf_counter(), 500

        async def tagged(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, message["headers"] = message["status"], [*message["headers"], (b"x-request-id", request_id)]
            await send(message)

        try:
            await self._app(scope, receive, tagged)
        finally:
            seconds, route = time.perf_counter() - started, getattr(scope.get("route"), "path", "other")
            method = scope["method"] if scope["method"] in _METHODS else "other"
            self._metrics.requests.labels(method, route, status).inc()
            self._metrics.waits.labels(route).observe(seconds)
            fields = {"request_id": request_id.decode(), "method": method, "route": route, "status": status}
            fields |= {"seconds": round(seconds, 6), "job": scope.get("state", {}).get("job")}
            logger.info("Request", extra={"fields": fields})
