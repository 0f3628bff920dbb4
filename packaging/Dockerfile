# Adds Outrigger to one of llama.cpp's `server` images, which its docs/docker.md lists:
#     make deb
#     docker build --file packaging/Dockerfile --build-arg LLAMA_IMAGE=IMAGE --tag llama-outrigger build/deb
ARG LLAMA_IMAGE
FROM ${LLAMA_IMAGE}
ARG TARGETARCH
COPY outrigger_*_${TARGETARCH}.deb /tmp/
RUN dpkg --install /tmp/outrigger_*.deb && rm /tmp/outrigger_*.deb
ENTRYPOINT ["/usr/bin/outrigger", "run", "--", "/app/llama-server"]
