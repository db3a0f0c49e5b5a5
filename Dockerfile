# Superset, for the `dashboard` profile: the pinned set that `make dashboard` checks.
FROM python:3.11-slim AS superset
COPY dashboards/superset/requirements.txt /tmp/
RUN pip install --no-cache-dir -r /tmp/requirements.txt \
    && useradd --create-home superset
WORKDIR /app
COPY --chown=superset dashboards dashboards
USER superset
ENV SUPERSET_HOME=/home/superset
CMD ["sh", "dashboards/superset/start.sh", "0.0.0.0:8088"]

FROM python:3.11-slim AS dbcluster
COPY . /tmp/source
RUN pip install --no-cache-dir /tmp/source \
    && useradd --create-home dbcluster
USER dbcluster
WORKDIR /home/dbcluster
# Compiles the kernels for this processor. On another, an idle worker compiles them again.
RUN python -m dbcluster.service.warm_up
ENTRYPOINT ["dbcluster"]
CMD ["worker"]
