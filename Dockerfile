# Untested: firn is developed where no image can be built. docs/install.md says how to run it.
FROM debian:12 AS build
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates git make python3 python3-venv
COPY . /src
RUN make -C /src install PREFIX=/opt/firn

FROM debian:12-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates fuse3 tzdata \
    && rm -rf /var/lib/apt/lists/* && useradd --system firn && install -d -o firn /data
COPY --from=build /opt/firn /usr/local
USER firn
ENV FIRN_DATA=/data FIRN_LISTEN=0.0.0.0:8181
VOLUME /data
EXPOSE 8181
ENTRYPOINT ["firn"]
CMD ["serve"]
