ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
RUN python3 -m venv /opt/detserve
COPY docker/requirements.txt /source/
RUN /opt/detserve/bin/pip install --no-cache-dir --requirement /source/requirements.txt
COPY pyproject.toml README.md /source/
COPY app /source/app
RUN /opt/detserve/bin/pip install --no-cache-dir --no-deps /source

FROM ${BASE}
RUN useradd --uid 10001 --create-home detserve && install --directory --owner detserve /data
COPY --from=build /opt/detserve /opt/detserve
ENV PATH=/opt/detserve/bin:$PATH DETSERVE_DATA_DIR=/data NUMBA_CACHE_DIR=/home/detserve/kernels
USER detserve
# The kernels suit the processor that builds the image; on another kind they are compiled again at start.
RUN python -c "from app.jobs.warm_up import warm_up; warm_up()"
VOLUME /data
EXPOSE 8000
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
CMD ["detserve", "serve", "--host", "0.0.0.0"]
