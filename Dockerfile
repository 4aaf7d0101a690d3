# docker build -t hermes-acpd .                           the daemon and BusyBox
# docker build -t hermes-acpd:hermes --target hermes .    the daemon, Hermes, Python and git
ARG GO_IMAGE=docker.io/library/golang:1.26-bookworm
ARG SMALL_IMAGE=docker.io/library/busybox:1.37-glibc
ARG PYTHON_IMAGE=docker.io/library/python:3.11-slim-bookworm

FROM ${GO_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN go build -ldflags='-s -w' -o /out/hermes-acpd ./cmd/hermes-acpd

# A stage cannot extend two bases, so both images end with the same lines.
FROM ${PYTHON_IMAGE} AS hermes
RUN apt-get update \
    && apt-get install -y --no-install-recommends git \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/hermes \
    && /opt/hermes/bin/pip install --no-cache-dir hermes-agent==0.19.0 \
    && ln -s /opt/hermes/bin/hermes /usr/local/bin/hermes
RUN echo 'acpd:x:65532:65532::/home/acpd:/bin/sh' >>/etc/passwd && echo 'acpd:x:65532:' >>/etc/group \
    && mkdir -p /home/acpd/.config/hermes-acpd /workspaces && chown -R 65532:65532 /home/acpd /workspaces
COPY --from=build /out/hermes-acpd /usr/local/bin/
USER 65532:65532
ENV HOME=/home/acpd ACP_SERVER_HOST=0.0.0.0
WORKDIR /workspaces
VOLUME /home/acpd
EXPOSE 3000
HEALTHCHECK --interval=30s --timeout=5s --start-period=10s CMD ["hermes-acpd", "status"]
ENTRYPOINT ["hermes-acpd"]
CMD ["serve"]

# The agent's commands need a shell, so this is not FROM scratch.
FROM ${SMALL_IMAGE} AS small
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
RUN echo 'acpd:x:65532:65532::/home/acpd:/bin/sh' >>/etc/passwd && echo 'acpd:x:65532:' >>/etc/group \
    && mkdir -p /home/acpd/.config/hermes-acpd /workspaces && chown -R 65532:65532 /home/acpd /workspaces
COPY --from=build /out/hermes-acpd /usr/local/bin/
USER 65532:65532
ENV HOME=/home/acpd ACP_SERVER_HOST=0.0.0.0
WORKDIR /workspaces
VOLUME /home/acpd
EXPOSE 3000
HEALTHCHECK --interval=30s --timeout=5s --start-period=10s CMD ["hermes-acpd", "status"]
ENTRYPOINT ["hermes-acpd"]
CMD ["serve"]
