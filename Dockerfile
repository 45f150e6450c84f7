# The image of shaper and drainer: docker build -t shaper .

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG TARGETOS TARGETARCH
ENV CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN go build -trimpath -ldflags '-s -w' -o /out/bin/ ./cmd/... && mkdir /out/state

# The stand-in partner of docker-compose.yml. It is no part of the final image.
FROM build AS build-partner
RUN go build -C bench -trimpath -o /out/partner ./partner

FROM gcr.io/distroless/static-debian12:nonroot AS partner
COPY --from=build-partner /out/partner /usr/local/bin/
ENTRYPOINT ["partner"]

# The base has root certificates and /tmp, and no shell.
FROM gcr.io/distroless/static-debian12:nonroot AS shaper
COPY --from=build /out/bin/ /usr/local/bin/
COPY --from=build --chown=65532:65532 /out/state /var/lib/shaper
# By number, so that Kubernetes can tell that it is not root.
USER 65532:65532
WORKDIR /var/lib/shaper
EXPOSE 8080
ENTRYPOINT ["shaper"]
CMD ["serve", "--config", "/etc/shaper/shaper.yaml"]
