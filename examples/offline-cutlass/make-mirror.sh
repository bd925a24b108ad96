#!/usr/bin/env bash
# Make a git mirror of CUTLASS from NVIDIA's Python package, for machines that can't reach GitHub.
# The mirror holds one tag, so a commit that pins another fails to fetch instead of getting the wrong code.
set -euo pipefail
mirror=${1:?usage: make-mirror.sh FOLDER [VERSION [TAG]]}
version=${2:-3.5.1}
tag=${3:-v$version}
package=$(mktemp -d)
trap 'rm -rf "$package"' EXIT

uv pip install --quiet --no-deps --python-version 3.11 --target "$package" "nvidia-cutlass==$version.0"
mkdir -p "$mirror/python"
mv "$package"/cutlass_library/source/{include,tools} "$mirror"
rm -r "$package/cutlass_library/source"
mv "$package/cutlass_library" "$mirror/python"

# The package has no top-level CMakeLists.txt. vLLM reads only these variables from it.
cat > "$mirror/CMakeLists.txt" <<'CMAKE'
set(CUTLASS_DIR ${CMAKE_CURRENT_SOURCE_DIR} CACHE PATH "")
set(CUTLASS_INCLUDE_DIR ${CMAKE_CURRENT_SOURCE_DIR}/include CACHE PATH "")
set(CUTLASS_TOOLS_UTIL_INCLUDE_DIR ${CMAKE_CURRENT_SOURCE_DIR}/tools/util/include CACHE PATH "")
CMAKE

git -C "$mirror" init --quiet
git -C "$mirror" add --all
git -C "$mirror" -c user.name=mirror -c user.email=mirror@example.invalid commit --quiet --message "CUTLASS $version"
git -C "$mirror" tag "$tag"
