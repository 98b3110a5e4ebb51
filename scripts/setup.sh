# shellcheck shell=bash
# What the scripts and CI share: installing packages and building. Everything here prints to standard error.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=${PUMICE_VENV:-$root/.venv}
export CMAKE_GENERATOR=Ninja

build_packages=(ca-certificates cmake gcc libc6-dev ninja-build pkgconf libvulkan-dev libjansson-dev libpcre2-dev
    libutf8proc-dev libxxhash-dev libssl-dev libavcodec-dev libavformat-dev libavutil-dev libswscale-dev
    libedit-dev libmicrohttpd-dev mesa-vulkan-drivers)
# libcurl's flavours exclude each other, and any will do.
pkg-config --exists libcurl 2>/dev/null || build_packages+=(libcurl4-openssl-dev)
test_packages=(dpkg-dev ffmpeg file fish g++ git groff-base locales python3-venv vulkan-validationlayers zsh)

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# install_packages NAME... installs those that are missing.
install_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "There is no apt here, so these or their like must be installed already: $*"
        return
    fi
    local package missing=()
    for package; do
        [[ $(dpkg-query --show --showformat '${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}"
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
} >&2 </dev/null

# Brings the tests' Python environment up to date with tests/requirements.txt.
install_python_packages() {
    cmp -s "$root/tests/requirements.txt" "$venv/requirements.txt" && "$venv/bin/python" -c '' && return
    echo "Installing the tests' Python packages into $venv"
    [[ -x $venv/bin/pip && -x $venv/bin/python ]] || PATH=/usr/bin:$PATH python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet --no-compile --requirement "$root/tests/requirements.txt"
    cp "$root/tests/requirements.txt" "$venv/requirements.txt"
} >&2

# build FOLDER [CMAKE_OPTION...]
build() {
    local folder=$1
    shift
    if (($#)) || [[ ! -e $folder/build.ninja && ! -e $folder/Makefile ]]; then
        cmake -S "$root" -B "$folder" --log-level=WARNING "$@"
    fi
    cmake --build "$folder" --parallel "$(nproc)"
} >&2 </dev/null

# run_tests FOLDER [CTEST_OPTION...] runs the quick tests, or those that the options choose, and lists the skips.
run_tests() {
    local folder=$1 status=0 cores
    cores=$(nproc) # which would give OMP_NUM_THREADS below
    shift
    # Tests that move Pumice's cache would move the driver's along, and build every kernel again.
    local -x MESA_SHADER_CACHE_DIR=${MESA_SHADER_CACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}}
    if [[ ${1-} == --long ]]; then
        set -- --label-regex long --timeout 7200 "${@:2}"
    else
        set -- --label-exclude long --timeout 900 "$@"
        local -x GALLIVM_PERF=nopt # lavapipe spends these tests building kernels, and hardly runs them
        local -x OMP_NUM_THREADS=1 # each core has a test already, so more threads of torch's would only spin
    fi
    ctest --test-dir "$folder" --parallel "$cores" --output-on-failure --no-tests=error "$@" || status=$?
    grep -sE '^(skipped: |SKIPPED )' "$folder/Testing/Temporary/LastTest.log" | sort -u || true
    return "$status"
}
