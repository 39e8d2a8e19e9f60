# A Go service with its agent. Build it in the service's module, after the image `spanfuzz`.
FROM golang:1.26-bookworm AS build
ARG PACKAGE=.
COPY --from=spanfuzz /opt/spanfuzz /opt/spanfuzz
WORKDIR /source
COPY . .
RUN /opt/spanfuzz/spanfuzz build -- go build -o /service "$PACKAGE"

FROM debian:bookworm-slim
COPY --from=build /service /service
USER 10001:10001
ENTRYPOINT ["/service"]
