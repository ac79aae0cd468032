#!/usr/bin/env bash
# Builds a real Ollama, and publishes it as its makers do: OUT/dist is the unpacked release, and
# OUT/vVERSION holds the tarball and its hash. $BUNDLE is the program, and VERSION a listed release.
# Usage: release.sh VERSION OUT
#
# It is the Go code of $GO_RELEASE, the newest that the Go module proxy has, under the name VERSION,
# with the stock llama-server of VERSION's llama.cpp. The two meet only in flags, HTTP and the log.
set -euo pipefail
GO_RELEASE=v0.40.4
version=$1 out=$(realpath -m "$2") here=$(dirname "$(realpath "$0")")
libraries=$out/dist/lib/ollama
mkdir -p "$out"/{work,dist/bin,"v$version"}
cd "$out/work"

toolchain=$("$BUNDLE" fetch "$here" | sed -n 's/^toolchain  *//p')
export PATH=$toolchain/bin:$PATH CC=x86_64-conda-linux-gnu-gcc CXX=x86_64-conda-linux-gnu-g++
module=github.com/ollama/ollama
GOBIN=$out/dist/bin GOROOT=$toolchain/go GOTOOLCHAIN=local CGO_ENABLED=1 CGO_CFLAGS=-O0 CGO_CXXFLAGS=-O0 \
    go install -trimpath -buildmode=pie \
    -ldflags="-s -w -X=$module/version.Version=$version -X=$module/server.mode=release" "$module@$GO_RELEASE" &
go=$!

"$BUNDLE" init >/dev/null
recipe=$(find recipes -type d -name ollama-sycl)
cat "$here/llama-server.toml" >>"$recipe/recipe.toml"
cp "$here/llama-server.sh" "$recipe"
tar -xf "$("$BUNDLE" build "$recipe" --with "ollama=$version" --output llama-server)" -C "$out/dist" lib/ollama
wait $go
chmod -R u+w "$out/dist"

# The official run paths. Ollama's CMake copies the CPU backends out of its build folder as they are.
patchelf --remove-rpath "$out/dist/bin/ollama"
find "$libraries" -type f -exec patchelf --set-rpath '$ORIGIN' {} +
patchelf --set-rpath '$ORIGIN:/build/llama-server-cpu/bin:' "$libraries"/libggml-cpu-*.so
cp -P "$toolchain"/lib/libgomp.so.1* "$libraries"
chmod u+w "$libraries"/libgomp*
patchelf --remove-rpath "$libraries/libgomp.so.1"
echo "A stand-in for the notices that Ollama's build gathers." |
    tee "$libraries"/{CPP_HTTPLIB,GO,LLAMA_CPP,LLAMA_CPP_VENDORS}_LICENSE >/dev/null

# Stand-ins for the other runners, which fail to load as the real ones do with no driver.
$CC -shared -nostdlib -xc -Wl,-soname,libabsent-driver.so.1 -o driver.so /dev/null
for runner in cuda_v12 cuda_v13 vulkan; do
    mkdir "$libraries/$runner"
    $CC -shared -nostdlib -Wl,--no-as-needed driver.so -o "$libraries/$runner/libggml-${runner%_*}.so"
done

cd "$out/v$version"
tar c -C ../dist --owner 0 --group 0 bin lib | zstd -1 >ollama-linux-amd64.tar.zst
sha256sum ./*.zst >sha256sum.txt
rm -r "$out/work"
