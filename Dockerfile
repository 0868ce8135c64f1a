# Both stages are Debian 12, so the binary finds the C library that it was linked against.
FROM rust:1.95-bookworm AS build
RUN apt-get update \
 && apt-get install --yes --no-install-recommends protobuf-compiler libprotobuf-dev
WORKDIR /src
COPY . .
RUN cargo build --locked --release --bin watchcache

# glibc and libgcc, with no shell and no package manager.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /src/target/release/watchcache /usr/local/bin/watchcache
COPY LICENSE /usr/share/doc/watchcache/
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/watchcache"]
CMD ["serve"]
