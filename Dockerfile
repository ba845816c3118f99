# One static binary in an empty image, for the builder's architecture: docker build -t podnamed:0.3.0 .
ARG BUILDER=rust:1.95-bookworm

FROM $BUILDER AS build
WORKDIR /src
COPY . .
RUN target=$(rustc --print host-tuple) \
    && cargo build --config .cargo/static.toml --release --locked --bin podnamed --target "$target" \
    && mv "target/$target/release/podnamed" /podnamed \
    && rm -r target

FROM scratch
COPY --from=build /podnamed /podnamed
USER 65532:65532
ENTRYPOINT ["/podnamed"]
CMD ["serve"]
