# From the repository's root: docker build -f deploy/Dockerfile -t weir .

FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package weir

FROM docker.io/library/nats:2.15.1-alpine AS nats

FROM docker.io/library/debian:bookworm-slim
# curl is for health checks. tini reaps the processes that launched agents leave behind.
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates curl tini \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --user-group --create-home --home-dir /var/lib/weir weir
# The managed broker, for when WEIR_NATS is not set.
COPY --from=nats /usr/local/bin/nats-server /usr/local/bin/
COPY --from=build /source/target/release/weir /usr/local/bin/
USER 10001:10001
ENV WEIR_DATA=/var/lib/weir/data WEIR_LISTEN=0.0.0.0:8080
VOLUME /var/lib/weir
EXPOSE 8080
HEALTHCHECK --start-period=2m CMD ["curl", "-fsS", "http://127.0.0.1:8080/readyz"]
ENTRYPOINT ["tini", "--", "weir"]
CMD ["serve"]
