# shellcheck shell=bash disable=SC2154  # ./dev sets the variables
# ./dev's checks on processors and systems that this machine can only emulate, or only build for.

detection_tests='CpuDetection.*:InstructionSet.*'
byte_product_tests='QuantizedConv2d.Any*:QuantizedConv2d.Pointwise*:QuantizedMatMul.*'

install_arm_tools() {
  apt_install cmake ninja-build g++-aarch64-linux-gnu qemu-user googletest "${library_packages[@]}"
}

test_arm() {
  install_arm_tools
  build arm tilewise_tests
  local qemu=(qemu-aarch64 -L /usr/aarch64-linux-gnu) tests=build/arm/tests/tilewise_tests
  run_quickly "${qemu[@]}" -cpu cortex-a53 "$tests"
  # This one adds float16 and the dot product of bytes, and the next adds i8mm and bfloat16.
  run_quickly "${qemu[@]}" -cpu neoverse-n1 "$tests" \
    --gtest_filter="$detection_tests:InOrderGemm.*:Float16Kernels.*:QuantizedMatMul.*:MatMul.Any*"
  run_quickly "${qemu[@]}" -cpu max,pauth=off "$tests" \
    --gtest_filter="$detection_tests:*Bfloat*:Float16Models*:$byte_product_tests:BlockMatMul.*"
}

# Debian's compiler and emulator are too old for SME2. The newer compiler builds only the one file
# that needs it, so this shares its build with --arm.
test_sme() {
  local tools=$root/build/sme-tools bits
  install_arm_tools
  unpack_conda_packages "$tools" gxx_linux-aarch64=15 qemu-execve-aarch64=10
  cmake --preset arm --log-level=WARNING \
    -DTILEWISE_SME_COMPILER="$tools/bin/aarch64-conda-linux-gnu-g++" >/dev/null
  build arm tilewise_tests
  for bits in 128 256 512; do
    TILEWISE_TEST_SME_BITS=$bits run_quickly "$tools/bin/qemu-execve-aarch64" \
      -L /usr/aarch64-linux-gnu -cpu "max,pauth=off,sme_fa64=off,sme-default-vector-length=$((bits / 8))" \
      build/arm/tests/tilewise_tests --gtest_filter="Sme*:Float16*:$byte_product_tests"
  done
}

# The native run tests the baseline kernels too. This one shows that nothing else needs AVX.
test_baseline() {
  [[ $(uname -m) == x86_64 ]] || fail "--baseline needs an x86-64 machine"
  install_everything
  apt_install qemu-user
  build dev tilewise_tests
  run_quickly qemu-x86_64 -cpu Nehalem "$build_folder/tests/tilewise_tests" \
    --gtest_filter="$detection_tests:CApi.*:Kernel.*:*Graph*:QuantizedMatMul.*:Recurrent.*"
}

build_for_windows() {
  install_everything
  apt_install g++-mingw-w64-x86-64-posix googletest wine wine64
  unpack_codecs win-64 build/tools/codecs-win-64
  build windows tilewise_cli tilewise_tests
}

test_windows() {
  local folder=$root/build/windows
  build_for_windows
  export WINEPREFIX=$root/build/wine WINEDEBUG=-all LC_ALL=C.UTF-8
  export WINEPATH=$root/build/tools/codecs-win-64/Library/bin
  wineboot --init
  run_quickly wine "$folder/tests/tilewise_tests.exe"

  # The DLL is made of the same objects, so this only links.
  cmake --preset windows --log-level=WARNING -DBUILD_SHARED_LIBS=ON -DTILEWISE_BUILD_CLI=OFF >/dev/null
  cmake --build --preset windows --target run_model_c run_model_cpp
  WINEPATH="$WINEPATH;$folder/src" .venv/bin/pytest --quiet tests/windows
}

test_macos() {
  install_basics llvm
  pip_install macos
  unpack_codecs osx-arm64 build/tools/codecs-osx-arm64
  build macos
  echo "Linked, but not run:"
  llvm-objdump --macho --private-header build/macos/cli/tilewise
}
