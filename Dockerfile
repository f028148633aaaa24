ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
RUN python3 -m venv /opt/detserve
COPY docker/requirements.txt /source/
RUN /opt/detserve/bin/pip install --no-cache-dir --requirement /source/requirements.txt
COPY pyproject.toml README.md /source/
COPY app /source/app
COPY openapi/python/detserve_client/wire /source/openapi/python/detserve_client/wire
RUN /opt/detserve/bin/pip install --no-cache-dir --no-deps /source

FROM ${BASE}
RUN useradd --uid 10001 --create-home detserve && install --directory --owner detserve /data
COPY --from=build /opt/detserve /opt/detserve
ENV PATH=/opt/detserve/bin:$PATH DETSERVE_DATA_DIR=/data DETSERVE_PORT=8000 NUMBA_CACHE_DIR=/home/detserve/kernels
USER detserve
# The kernels suit the processor that builds the image; on another kind they are compiled again at start.
RUN python -c "from app.jobs.warm_up import warm_up; warm_up(); import app.plots"
VOLUME /data
EXPOSE 8000
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', os.environ['DETSERVE_PORT']); c.request('GET', '/readyz'); assert c.getresponse().status == 200"]
CMD ["detserve", "serve", "--host", "0.0.0.0"]
