# An image with the paths, ports, user and `serve` command of TorchServe's. It needs BuildKit or
# Buildah. docs/deployment.md describes the arguments.
ARG BASE=debian:12-slim
ARG EXTRAS=onnx,torch

FROM ${BASE} AS base
COPY deploy/docker/system.sh /usr/local/share/torchd/
RUN /usr/local/share/torchd/system.sh

FROM base AS build
RUN /usr/local/share/torchd/system.sh make
WORKDIR /src
COPY . .
ARG EXTRAS
RUN deploy/docker/wheel.sh

# `--build-context wheel=dist` takes a wheel that is already built in place of this.
FROM scratch AS wheel
COPY --from=build /src/dist/*.whl /

# A stage of its own, which leaves behind the compiler that `llm` needs.
FROM base AS packages
ARG VARIANT=cpu
ARG EXTRAS
ARG PIP_PACKAGES="pillow pyyaml torchvision"
ARG PIP_INDEX_URL
ARG PIP_EXTRA_INDEX_URL
COPY --from=wheel / /wheel/
COPY deploy/docker/packages.sh /usr/local/share/torchd/
RUN /usr/local/share/torchd/packages.sh /wheel/torchd-*.whl

FROM base
ARG APT_PACKAGES=""
# hadolint ignore=SC2086
RUN /usr/local/share/torchd/system.sh ${APT_PACKAGES}
COPY --from=packages --chown=1000:1000 /home/venv /home/venv
COPY --chown=1000:1000 deploy/docker/config.properties /home/model-server/
COPY deploy/docker/dockerd-entrypoint.sh /usr/local/bin/
ENV PATH=/home/venv/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/usr/local/nvidia/bin
# CUDA's libraries are pip's, and a container that is given a GPU gets the driver: on GKE, here.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
ENV HOME=/home/model-server
ENV TEMP=/home/model-server/tmp
# By number, so that Kubernetes can tell that it is not root.
USER 1000:1000
WORKDIR /home/model-server
# Archives unpack here, so `--read-only` needs no further flag.
VOLUME /home/model-server/tmp
EXPOSE 8080 8081 8082 7070 7071
ENTRYPOINT ["/usr/local/bin/dockerd-entrypoint.sh"]
CMD ["serve"]
