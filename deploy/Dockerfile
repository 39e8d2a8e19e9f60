# The fuzzer, with the Java agent beside it. The services' images take both from here.
#   docker build --file deploy/Dockerfile --tag spanfuzz .
FROM rust:1.95-bookworm AS fuzzer
COPY . /source
RUN cargo install --locked --path /source/fuzzer/cli --root /installed

FROM maven:3.9-eclipse-temurin-17 AS java-agent
COPY --from=fuzzer /installed/bin/spanfuzz /opt/spanfuzz/
RUN cp "$(/opt/spanfuzz/spanfuzz agent java)" /opt/spanfuzz/

FROM debian:bookworm-slim
COPY --from=fuzzer /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=java-agent /opt/spanfuzz /opt/spanfuzz
ENV PATH=/opt/spanfuzz:$PATH
USER 10001:10001
WORKDIR /work
ENTRYPOINT ["spanfuzz"]
