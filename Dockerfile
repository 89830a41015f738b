FROM python:3.13.7-slim-bookworm AS base

FROM base AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY examples/shop.yaml examples/
COPY schemas schemas/
COPY streamer streamer/
ARG MORE_EXTRAS=
RUN python -m venv /opt/streamer && /opt/streamer/bin/pip install --no-cache-dir ".[web,registry,msk,s3,gcs,azure,kubernetes${MORE_EXTRAS:+,$MORE_EXTRAS}]"

FROM base
RUN apt-get update && apt-get install --yes --no-install-recommends tini && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --no-create-home --home-dir /tmp --shell /usr/sbin/nologin streamer
# A new volume that is mounted here takes its owner from this folder.
RUN install --directory --owner 10001 --mode 700 /var/cache/streamer
COPY --from=build /opt/streamer /opt/streamer
ENV PATH=/opt/streamer/bin:$PATH PYTHONUNBUFFERED=1
# A number, so that Kubernetes can tell that it is not root.
USER 10001
EXPOSE 8080 9464
# PID 1 must reap the orphans of jobs. With -s, tini does so under another init too.
ENTRYPOINT ["tini", "-s", "--", "streamer"]
CMD ["--help"]
