#!/usr/bin/env bash
# Uses Tilewise as another project would, from a folder outside the checkout, and runs a model.
#   check_install.sh install BUILD     unpacks a build's archive, for find_package and pkg-config
#   check_install.sh subdirectory [CMAKE_OPTION...]
set -euo pipefail
root=$(dirname "$(dirname "$(readlink -f "$0")")")
folder=$(mktemp --directory --tmpdir "tilewise user.XXXXXX")
trap 'rm -r "$folder"' EXIT
model=$folder/classifier.onnx
"$root/.venv/bin/python" "$root/tests/user_project/write_classifier.py" "$model"

run_examples() {
  diff <("$1/from_cpp" "$model") - <<<"class 1"
  diff <("$1/from_c" "$model") - <<<"3 classes, and the first scores 1"
}

use_cmake() {
  cmake -S "$root/tests/user_project" -B "$folder/user" -G Ninja --log-level=WARNING "$@" >/dev/null
  cmake --build "$folder/user" --parallel "$(nproc)"
  run_examples "$folder/user"
}

use_pkg_config() {
  local place flags
  place=$(find "$folder/prefix" -name pkgconfig)
  # Without -r, it undoes the backslashes with which pkg-config protects spaces.
  # shellcheck disable=SC2162
  read -a flags < <(PKG_CONFIG_PATH=$place pkg-config --cflags --libs tilewise)
  "${CXX:-c++}" -std=c++20 "$root/examples/run_model.cpp" "${flags[@]}" -o "$folder/from_cpp"
  "${CC:-cc}" -std=c99 -Wall -Wpedantic "$root/examples/run_model.c" "${flags[@]}" -o "$folder/from_c"
  LD_LIBRARY_PATH=${place%/*} run_examples "$folder"
}

check_size_if_shared() {
  local library bytes
  library=$(find "$folder" -type f -name 'libtilewise.so*')
  [[ -n $library ]] || return 0
  strip "$library" -o "$folder/stripped"
  bytes=$(stat --format=%s "$folder/stripped")
  echo "The stripped library has $bytes bytes, and may have 6000000"
  ((bytes < 6000000))
}

case $1 in
  install)
    cmake --install "$2" --prefix "$folder/installed" >/dev/null
    "$folder/installed/bin/tilewise" bench "$model" --runs 1 >/dev/null
    rm -r "$folder/installed"
    cpack --config "$2/CPackConfig.cmake" -B "$folder/archive" >/dev/null
    mkdir "$folder/prefix"
    tar --extract --file "$folder"/archive/*.tar.gz --strip-components=1 --directory "$folder/prefix"
    rm -r "$folder/archive"
    use_cmake -DCMAKE_PREFIX_PATH="$folder/prefix" -DCMAKE_DISABLE_FIND_PACKAGE_fmt=ON --no-warn-unused-cli
    use_pkg_config
    ;;
  subdirectory) use_cmake -DTILEWISE_SOURCE="$root" "${@:2}" ;;
esac
check_size_if_shared
