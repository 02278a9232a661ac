#!/usr/bin/env bash
# Checks, without a GPU, that `earrow setup --device cuda` fetches all that the CUDA provider needs.
# It downloads 1.3 GB into a temporary cache, and needs micromamba for NVIDIA's stub driver.
# Usage: tests/cuda_stub.sh [EARROW]
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
earrow=${1:-$root/target/release/earrow}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
fail() { echo "FAILED: $1" >&2; exit 1; }

micromamba create -y -q -p "$scratch/stub" -c conda-forge cuda-driver-dev_linux-64
mkdir "$scratch/driver"
ln -s "$(find "$scratch/stub" -name libcuda.so -print -quit)" "$scratch/driver/libcuda.so.1"
export EARROW_HOME=$scratch/home LD_LIBRARY_PATH=$scratch/driver
unset ORT_DYLIB_PATH
transcribe=("$earrow" transcribe "$root/examples/sample-flac-000.tar" -o "$scratch/out" --model tiny)

"${transcribe[@]}" --device cuda 2>"$scratch/said" && fail "a job ran without a GPU"
grep 'no GPU was found' "$scratch/said" || fail "the job did not say that the GPU is missing"
[ ! -e "$EARROW_HOME" ] || fail "the job fetched something before it gave up"

LD_DEBUG=files LD_DEBUG_OUTPUT=$scratch/loaded "$earrow" setup --device cuda --model tiny 2>&1 | tee "$scratch/said"
grep -q '^CUDA provider *loaded' "$scratch/said" || fail "the provider did not load"
[ "$(grep -E '^(warning|error)' "$scratch/said" | grep -vc 'no GPU was found')" = 0 ] || fail "there is another complaint"
while read -r library; do
  grep -qF "calling init: $library" "$scratch"/loaded.* || fail "$library was not loaded"
done < <(find "$EARROW_HOME/runtime" -name 'lib*.so*')
echo "ok: the provider and every fetched library load, and only the GPU is missing"
