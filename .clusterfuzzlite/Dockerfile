FROM gcr.io/oss-fuzz-base/base-builder:ubuntu-24-04
RUN apt-get update && apt-get install -y --no-install-recommends \
    libboost-dev libcsv-dev libhwy-dev libmpfi-dev libmpfr-dev nlohmann-json3-dev zip
COPY . $SRC/nucert
COPY .clusterfuzzlite/build.sh $SRC/
WORKDIR $SRC/nucert
