# One static binary in an empty image, for the builder's architecture: docker build -t podnamed:0.2.0 .
ARG BUILDER=rust:1.95-bookworm

FROM $BUILDER AS build
WORKDIR /src
COPY . .
# With --target, the flags stay away from build scripts and macros, which cannot be linked statically.
RUN target=$(rustc --print host-tuple) \
    && RUSTFLAGS="-C target-feature=+crt-static -C relocation-model=static" \
       cargo build --release --locked --bin podnamed --target "$target" \
    && mv "target/$target/release/podnamed" /podnamed \
    && rm -r target

FROM scratch
COPY --from=build /podnamed /podnamed
USER 65532:65532
ENTRYPOINT ["/podnamed"]
CMD ["serve"]
