# From the top of the repository: docker build --file deploy/Dockerfile --tag slotwise .

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked && strip target/release/slotwise

FROM debian:bookworm-slim
# redis-cli is for the runbooks.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends redis-tools \
    && rm -r /var/lib/apt/lists/* \
    && install --directory --owner 65532 --group 65532 /data
COPY deploy/redis-cli /usr/local/bin/redis-cli
COPY --from=build /source/target/release/slotwise /usr/local/bin/slotwise

# Nothing is written outside /data, so the root can be read-only.
USER 65532:65532
WORKDIR /data
VOLUME /data

# The nodes, the router and the dashboard.
EXPOSE 7001-7006 7100 7201
ENTRYPOINT ["slotwise"]
# Clients of a mapped port seem to come from another machine, so protected mode would refuse them.
# Publish the ports on 127.0.0.1 alone, or set SLOTWISE_PASSWORD.
CMD ["up", "--dir", "/data", "--bind", "0.0.0.0", "--protected-mode", "no"]
