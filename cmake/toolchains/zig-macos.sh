#!/usr/bin/env bash
# zig-macos.sh cc|c++ ARGUMENT...
# Zig takes no -march=ARCHITECTURE+FEATURE, so the features are added to the first Mac with Arm.
set -euo pipefail
arguments=(-fno-sanitize=undefined)  # which Zig turns on at -O0
for argument in "${@:2}"; do
  if [[ $argument == -march=* ]]; then
    features=+${argument#*+}
    argument=-mcpu=apple_m1${features/+fp16/+fullfp16}
  fi
  arguments+=("$argument")
done
exec "$(dirname "$0")/../../.venv/bin/python" -m ziglang "$1" -target aarch64-macos "${arguments[@]}"
