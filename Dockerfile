FROM docker.io/library/rust:1.95-trixie AS build
RUN apt-get update \
 && apt-get install --yes --no-install-recommends protobuf-compiler libprotobuf-dev
WORKDIR /src
COPY . .
RUN cargo build --locked --release --bin watchcache \
 && scripts/image-root target/release/watchcache /image

# The binary, glibc and libgcc, with no shell and no package manager.
FROM scratch
COPY --from=build /image /
ENV PATH=/usr/local/bin
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/watchcache"]
CMD ["serve"]
