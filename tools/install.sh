# shellcheck shell=bash
# How ./dev installs things. Each function says what it installs, and does nothing if nothing is
# missing. They run in the root of the repository.

fail() {
  echo "dev: $*" >&2
  exit 1
}

apt_install() {
  command -v apt-get >/dev/null || fail "this needs Debian or Ubuntu; elsewhere, use CMake or pip"
  local package missing=() as_root=()
  for package in "$@"; do
    if [[ $(dpkg-query --show --showformat='${db:Status-Status} ' "$package" 2>/dev/null) != \
      installed* ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]} > 0)) || return 0

  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail "as root, please run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  echo "Installing with apt: ${missing[*]}"
  # One unreachable source fails the update, though the others may have all that is needed.
  "${as_root[@]}" apt-get -qq update || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get -qq install --no-install-recommends "${missing[@]}" >/dev/null
}

# pip_install GROUP...
# Takes dependency groups of pyproject.toml. It installs in TILEWISE_VENV, or else in .venv.
pip_install() {
  local environment=${TILEWISE_VENV:-.venv} group
  if [[ ! -d $environment/groups ]]; then
    echo "Making a Python environment in $environment"
    python3 -m venv "$environment"
    "$environment/bin/pip" install --quiet --upgrade 'pip>=25.1'
    mkdir "$environment/groups"
  fi
  for group in "$@"; do
    cmp --silent pyproject.toml "$environment/groups/$group" && continue
    echo "Installing in $environment: the group $group"
    "$environment/bin/pip" install --quiet --no-compile --group "$group" || return
    cp pyproject.toml "$environment/groups/$group"
  done
}

# unpack_conda_packages FOLDER PACKAGE...
# From conda-forge, into an environment of their own.
unpack_conda_packages() {
  local folder conda
  folder=$(realpath --canonicalize-missing "$1")
  shift
  [[ $(cat "$folder/packages" 2>/dev/null) != "$*" ]] || return 0
  conda=$(command -v micromamba || command -v mamba || command -v conda) ||
    fail "this needs $* from conda-forge: install micromamba, mamba or conda"
  echo "Unpacking in $folder: $*"
  "$conda" create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge \
    "$@" >/dev/null
  echo "$*" >"$folder/packages"
}

# unpack_codecs CONDA_PLATFORM FOLDER
unpack_codecs() {
  CONDA_SUBDIR=$1 unpack_conda_packages "$2" --no-deps libjpeg-turbo libpng libzlib zlib
}

# unpack_mesa_driver FOLDER
# The distribution's rusticl, with those of its dependencies that the system lacks.
unpack_mesa_driver() {
  local folder=$1 missing archive driver
  [[ ! -e $folder/rusticl.icd ]] || return 0
  mapfile -t missing < <(apt-get --simulate --no-install-recommends install mesa-opencl-icd |
    awk '$1 == "Inst" && $2 != "mesa-opencl-icd" { print $2 }')
  echo "Unpacking in $folder: mesa-opencl-icd ${missing[*]}"
  mkdir -p "$folder"
  (cd "$folder" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download mesa-opencl-icd "${missing[@]}")
  for archive in "$folder"/*.deb; do
    dpkg --extract "$archive" "$folder"
    rm "$archive"
  done
  driver=$(realpath -e "$folder"/usr/lib/*/libRusticlOpenCL.so.1) ||
    fail "this release of Mesa has no rusticl"

  # It looks for libclc and Clang's headers under /usr/lib alone. So this copy gets a path of the
  # same length in its place, which is relative to the root of the repository.
  ln -sfn "$folder/usr/lib" build/cl
  [[ ! -d build/cl/clc ]] || sed -i 's|/usr/lib/clc/|build/cl/clc/|g' "$driver"
  if compgen -G 'build/cl/llvm-*/lib/clang' >/dev/null; then
    sed -i 's|/usr/lib/llvm-|build/cl/llvm-|g' "$driver"
  fi
  echo "$driver" >"$folder/rusticl.icd"
}
