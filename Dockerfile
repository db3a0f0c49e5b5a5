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
# Compiled kernels are kept here. A new volume takes its owner from this folder.
RUN mkdir .cache
ENTRYPOINT ["dbcluster"]
CMD ["worker"]
