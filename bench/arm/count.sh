#!/usr/bin/env bash
# bench/arm/count.sh MOBILENET_V2.onnx [--only tilewise|peers] [--columns NAME...]
# Counts the Arm instructions of Tilewise and its peers under QEMU. It needs the Python of
# `./dev test` and the build of `./dev test --sme`, and unpacks the peers in build/arm-counts.
set -euo pipefail

network=$(realpath -e "${1:?give an ONNX file of mobilenet_v2}")
cd "$(dirname "$(readlink -f "$0")")/../.."
folder=$PWD/build/arm-counts
debian=$folder/debian
python=${TILEWISE_VENV:-.venv}/bin/python

# Debian 13 has the Arm Compute Library and the Python. The system's apt is left as it is.
unpack_debian_packages() {
  local state=$folder/apt archive
  mkdir -p "$state"/{lists/partial,archives/partial,parts} "$debian"
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]" \
    "http://deb.debian.org/debian trixie main" >"$state/sources.list"
  local options=(-qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
    -o APT::Sandbox::User="$(id -un)" -o Dir::Cache="$state" -o Dir::State::Lists="$state/lists"
    -o Dir::State::status=/dev/null -o Dir::Etc::SourceList="$state/sources.list"
    -o Dir::Etc::SourceParts="$state/parts")
  apt-get "${options[@]}" update
  apt-get "${options[@]}" install --download-only --no-install-recommends "$@"
  for archive in "$state"/archives/*.deb; do
    dpkg --extract "$archive" "$debian"
  done
  ln -s usr/lib "$debian/lib"
  rm -r "$state"
}

[[ -e $debian/lib ]] || unpack_debian_packages libarm-compute-dev libgomp1 python3.13
[[ -e $folder/wheels ]] ||
  "$python" -m pip install --quiet --no-compile --no-deps --only-binary=:all: \
    --target "$folder/wheels" --python-version 3.13 --platform manylinux2014_aarch64 \
    --platform manylinux_2_27_aarch64 --platform manylinux_2_28_aarch64 \
    ai-edge-litert==2.4.1 MNN==3.6.1 numpy onnxruntime==1.32.0

cc -O2 -shared -fPIC bench/arm/counter.c -o "$folder/counter.so"
[[ $folder/acl_layer -nt bench/arm/acl_layer.cpp ]] ||
  aarch64-linux-gnu-g++ -std=c++17 -O1 -isystem "$debian/usr/include/aarch64-linux-gnu" \
    bench/arm/acl_layer.cpp "$debian/usr/lib/aarch64-linux-gnu/libarm_compute.so" \
    -Wl,--unresolved-symbols=ignore-in-shared-libs -o "$folder/acl_layer"
if [[ " $* " != *" peers "* ]]; then
  cmake --preset arm --log-level=WARNING -DTILEWISE_BUILD_BENCHMARKS=ON >/dev/null
  cmake --build --preset arm --target tilewise_layer >&2
fi
ORT_DISABLE_TELEMETRY=1 "$python" bench/arm/count.py "$network" "${@:2}"
