# shellcheck shell=bash disable=SC2154  # ./dev sets the variables
# How ./dev makes the files that users install, in dist/, and tries them.

# nanobind has Python's stable ABI from 3.12 on, so the last wheel serves all later versions too.
wheel_pythons=(3.10 3.11 3.12)

# The platform that conda-forge has for a processor.
conda_platform() {
  if [[ $1 == aarch64 ]]; then echo linux-aarch64; else echo linux-64; fi
}

# unpack_python VERSION MACHINE
unpack_python() {
  CONDA_SUBDIR=$(conda_platform "$2") unpack_conda_packages "build/tools/python-$1-$2" "python=$1"
}

# build_wheels MACHINE
build_wheels() {
  local machine=$1 host platform version wheel
  host=$(uname -m)
  platform=$(conda_platform "$machine")
  local tools=$root/build/tools raw=$root/build/wheel-$machine/raw
  # On x86 it is the release of GCC that the tests use. Arm needs a later one, for SME2.
  local gcc=12
  [[ $machine == x86_64 ]] || gcc=15
  install_basics
  pip_install wheel
  unpack_conda_packages "$tools/gcc-$machine" "gxx_impl_$platform=$gcc" "sysroot_$platform=2.28"
  # Or every binary would look for libraries in the compiler's folder.
  find "$tools/gcc-$machine/lib/gcc" -name specs -exec sed -i 's/%{!static:-rpath [^}]*}//' {} +
  unpack_codecs "$platform" "$tools/codecs-$machine"

  rm -rf "$raw"
  for version in "${wheel_pythons[@]}"; do
    unpack_python "$version" "$host"
    unpack_python "$version" "$machine"
    # The wheels share a build folder, so only the first compiles the library.
    TILEWISE_WHEEL_MACHINE=$machine _PYTHON_HOST_PLATFORM=linux-$machine \
      SETUPTOOLS_EXT_SUFFIX=.cpython-${version/./}-$machine-linux-gnu.so \
      "$tools/python-$version-$host/bin/python" -m pip wheel . --quiet --no-deps --wheel-dir "$raw" \
      -Cbuild-dir="build/wheel-$machine" \
      -Ccmake.define.CMAKE_TOOLCHAIN_FILE="$root/cmake/toolchains/manylinux.cmake" \
      -Ccmake.define.Python_INCLUDE_DIR="$tools/python-$version-$machine/include/python$version"
  done
  # This adds the command's libjpeg under a name of its own, and finds the glibc that is needed.
  PATH=$root/.venv/bin:$PATH auditwheel repair --plat auto --ldpaths "$tools/codecs-$machine/lib" \
    --wheel-dir "$raw/repaired" "$raw"/*.whl
  mkdir -p dist
  for wheel in "$raw"/repaired/*.whl; do
    [[ $wheel =~ manylinux_2_([0-9]+)_ && ${BASH_REMATCH[1]} -le 28 ]] || fail "$wheel needs a later glibc"
    wheel=$(.venv/bin/wheel tags --platform-tag "manylinux_2_28_$machine" "$wheel")
    mv "$raw/repaired/$wheel" dist
  done
  .venv/bin/python -m build --sdist --outdir dist >/dev/null
  ls -l dist
}

build_archive() {
  install_basics
  build release
  cpack --config "$build_folder/CPackConfig.cmake" -B "$build_folder/archive"
  mkdir -p dist
  mv "$build_folder"/archive/*.tar.gz dist
}

# test_installed ENVIRONMENT
# What packaging can break: the imports, the stubs, the command, and the libraries that it bundles.
test_installed() {
  use_test_caches
  PATH=$1/bin:$PATH PYTHONPATH='' "$1/bin/pytest" --quiet "${@:2}" \
    tests/python/{api/test_{arrays,backend,model,onnxruntime*,pickle},cli/test_cli_{images,run},tools/test_{examples,stubs}}.py
}

# new_environment FOLDER PYTHON PIP_ARGUMENT...
new_environment() {
  echo "Installing in $1: ${*:3}"
  "$2" -m venv --clear --without-pip "$1"
  .venv/bin/pip --python "$1" install --quiet --no-compile "${@:3}"
}

# The oldest Python with NumPy 1, and a later Python than any wheel was built with.
test_wheel() {
  local machine environment=$root/build/wheel-venv
  machine=$(uname -m)
  apt_install "${opencl_packages[@]}"
  build_wheels "$machine"
  new_environment "$environment" "build/tools/python-3.10-$machine/bin/python" \
    dist/*-cp310-*_"$machine".whl --group test --group oldest
  # These two need releases of ONNX Runtime and tokenizers that this Python cannot have.
  test_installed "$environment" -k 'not (shares_its_arrays_memory and theirs) and not generate_text'
  unpack_python 3.13 "$machine"
  new_environment "$environment" "build/tools/python-3.13-$machine/bin/python" \
    dist/*-abi3-*_"$machine".whl --group test --group ray
  test_installed "$environment"
  .venv/bin/python tools/check_wheels.py dist/*_"$machine".whl
}

test_arm_wheel() {
  local tools=$root/build/tools site=$root/build/wheel-aarch64/site
  install_everything
  apt_install qemu-user
  build_wheels aarch64
  .venv/bin/python tools/check_wheels.py dist/*_aarch64.whl
  rm -rf "$site"
  .venv/bin/pip install --quiet --no-compile --target "$site" --only-binary :all: \
    --python-version 3.12 --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
    dist/*-abi3-*_aarch64.whl
  .venv/bin/python tests/user_project/write_classifier.py "$site/classifier.onnx"
  # On glibc 2.28 itself. The unwinder comes with Python.
  local qemu=(qemu-aarch64 -L "$tools/gcc-aarch64/aarch64-conda-linux-gnu/sysroot"
    -E "LD_LIBRARY_PATH=$tools/python-3.12-aarch64/lib")
  for cpu in cortex-a53 max,pauth=off; do
    "${qemu[@]}" -cpu "$cpu" "$site/tilewise/tilewise" bench "$site/classifier.onnx" --runs 1
    diff - <<<"The likeliest class is 1" <(PYTHONPATH=$site "${qemu[@]}" -cpu "$cpu" \
      "$tools/python-3.12-aarch64/bin/python" examples/replace_onnxruntime.py "$site/classifier.onnx")
  done
}

# It builds what is committed.
test_pip() {
  local environment=$root/build/pip-venv
  install_basics "${opencl_packages[@]}"
  pip_install test
  new_environment "$environment" python3 "git+file://$root" --group test
  test_installed "$environment"
}
