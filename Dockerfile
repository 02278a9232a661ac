# docker build -t earrow .
# docker build -t earrow:cuda --target cuda .

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --features cluster --path . --root /usr/local && strip /usr/local/bin/earrow

FROM debian:bookworm-slim AS base
# ffmpeg decodes the rarer codecs, and writes MP3.
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates ffmpeg && rm -rf /var/lib/apt/lists/*
COPY --from=build /usr/local/bin/earrow /usr/local/bin/
ENV EARROW_HOME=/cache/earrow HF_HOME=/cache/huggingface
WORKDIR /data
ENTRYPOINT ["earrow"]

# earrow fetches NVIDIA's libraries itself, so this needs no CUDA base image. The driver comes from the host.
FROM base AS cuda
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
# The cache is open to all, so that `docker run --user` can add models to it.
RUN earrow setup --device cuda && chmod -R a+rwX /cache

FROM base AS cpu
RUN earrow setup --device cpu && chmod -R a+rwX /cache
