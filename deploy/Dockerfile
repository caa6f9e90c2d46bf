# From the repository's root: docker build -f deploy/Dockerfile .
FROM python:3.11-slim-bookworm AS build
ENV PATH=/opt/scrubjay/venv/bin:$PATH XDG_CACHE_HOME=/opt/scrubjay/cache
COPY . /source
RUN python -m venv /opt/scrubjay/venv && pip install --no-cache-dir -c /source/constraints.txt /source
# The embedding model, and pg_dump for backups, so that a container downloads nothing when it starts.
RUN HF_HOME=/tmp/hub python -c "\
from scrubjay.infra.embedded import postgres_programs; \
from scrubjay.models.embedder import load_encoder; \
from scrubjay.infra.settings import Settings; \
postgres_programs(); load_encoder(Settings().embedding_model)"

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --create-home scrubjay && install -d -o scrubjay /data /agent
COPY --from=build /opt/scrubjay/venv /opt/scrubjay/venv
# Its own, so that it can fetch another embedding model, or an embedded Redis.
COPY --from=build --chown=scrubjay /opt/scrubjay/cache /opt/scrubjay/cache
ENV PATH=/opt/scrubjay/venv/bin:$PATH XDG_CACHE_HOME=/opt/scrubjay/cache SCRUBJAY_DATA_DIR=/data SCRUBJAY_HOST=0.0.0.0
USER 10001
# Mount the folder with scrubjay.toml, the prompt and the tools here.
WORKDIR /agent
# Used only by the stores that have no URL.
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=5s --start-period=2m \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["scrubjay"]
CMD ["serve"]
