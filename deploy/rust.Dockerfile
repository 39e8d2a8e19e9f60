# A Rust service with its agent. Build it in the service's workspace, after the image `spanfuzz`.
FROM rust:1.95-bookworm AS build
ARG PACKAGE=service
# For a service that has rustls with aws-lc-rs, this is tls-no-provider: see docs/rust.md.
ARG AGENT_FEATURE=tls
COPY --from=spanfuzz /opt/spanfuzz /opt/spanfuzz
WORKDIR /source
COPY . .
# Only TLS on the agent's link needs this dependency.
RUN cargo add --package "$PACKAGE" --path "$(/opt/spanfuzz/spanfuzz agent rust)" --features "$AGENT_FEATURE" \
  && /opt/spanfuzz/spanfuzz build -- cargo build --release --package "$PACKAGE" \
  && cp "target/release/$PACKAGE" /service

FROM debian:bookworm-slim
COPY --from=build /service /service
USER 10001:10001
ENTRYPOINT ["/service"]
