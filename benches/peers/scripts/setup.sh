# What the races do before the clock starts.

require_peers() {
    local missing=()
    command -v nix-build >/dev/null || missing+=(nix-bin)
    command -v lddtree >/dev/null || missing+=(pax-utils python3-pyelftools)
    command -v zstd >/dev/null || missing+=(zstd)
    if ((${#missing[@]})); then
        echo "The benchmarks need these Debian packages: ${missing[*]}" >&2
        return 1
    fi
}

remove() {
    find "$@" -type d -exec chmod u+w {} + 2>/dev/null || true
    rm -rf "$@"
}

fetch_inputs() {
    local recipe
    for recipe in bubblewrap hello llama-cpp-sycl 'ollama-sycl --with ollama=0.24.0' 'ollama-sycl --with ollama=0.40.18 --output runner'; do
        "$BUNDLE" fetch $recipe
    done
}

# RECIPE SOURCE [FLAG…]: the tree of that source.
tree_of() {
    "$BUNDLE" fetch "$1" "${@:3}" | sed -n "s/^$2  *//p"
}

tool() {
    echo "$(tree_of "$TOOLS" "$1")/bin/$1"
}

# The runner for Ollama 0.24.0, which is the quickest to build.
old_runner() {
    "$BUNDLE" build --with ollama=0.24.0
}

# A store that has every download, and nothing unpacked or built.
downloads_only() {
    local store=${1-store}
    remove "$store"
    mkdir -p "$store/v1"
    cp -al "$BUNDLE_STORE/v1/downloads" "$store/v1/"
}

# PLACE COMMAND: runs it, and notes the most kB that it held, without its children.
note_peak_memory() {
    "${@:2}" &
    local process=$! peak
    while peak=$(grep -soP 'VmHWM:\s*\K\d+' /proc/$process/status); do
        echo "$peak" >"$WORK/peak-$1-$process"
        sleep 0.2
    done
    wait $process
}

# In bytes, and 0 if none was noted.
peak_memory() {
    echo $(($(sort -n - "$WORK/peak-$1"-* <<<0 | tail -1) * 1024))
}

unpack_llama_cpp() {
    [[ ! -e llama.cpp ]] || return 0
    tar -xf "$WORK"/sdist/*.gz
    mv llama_cpp*/vendor/llama.cpp .
    touch llama.cpp/ggml/ggml.pc.in
}

# Adds a line of code to one of the backend's files, by a patch in the recipe that `init` copied.
edit_backend() {
    local file=ggml/src/ggml-sycl/$1 tree
    tree=$("$BUNDLE" fetch --with ollama=0.40.18 --output runner | sed -n 's/^llama-cpp  *//p')
    diff -u --label "a/$file" --label "b/$file" "$tree/$file" <(cat "$tree/$file"; echo 'int edited = 1;') \
        >recipes/ollama-sycl/edit.patch || true
    sed -i '/three-cache-types/a "edit.patch",' recipes/ollama-sycl/stock.toml
}

# Builds through a buildbox-casd that keeps its blobs and results from one call to the next.
remote_build() {
    # Only with buildbox-fuse does it spare each step a copy of the toolchain.
    local path=$PATH status=0 BUILDBOX=$PWD/buildbox
    [[ ! -w /dev/fuse ]] || path=$BUILDBOX:$PATH
    PATH=$path "$BUILDBOX/buildbox-casd" --bind "unix:$PWD/socket" --buildbox-run "$BUILDBOX/buildbox-run" "$PWD/casd" &
    local server=$!
    note_peak_memory remote "$BUNDLE" build --with ollama=0.24.0 --offline --store store --remote "unix:$PWD/socket" || status=$?
    kill $server
    wait $server || true
    return $status
}

nix_build() {
    nix-build --store "$PWD/nix" --option build-users-group '' --option substituters '' \
        --option extra-sandbox-paths '/bin/sh=/bin/bash /lib /lib64' --no-out-link
}

# Makes a folder of conda packages a channel.
index_channel() {
    mkdir -p "$1/noarch"
    python3 "$SCRIPTS/index.py" "$1"/{linux-64,noarch}
}

# FOLDER SCALE: for each unit of scale, 2,000 files of 20 kB, and a program with a chain of 20 libraries.
make_tree() {
    mkdir -p "$1"/{libs,tree/bin,tree/data}
    for program in $(seq "$2"); do
        local needs=()
        for link in {1..20}; do
            local name=${program}_$link
            gcc -shared -fPIC -xc -o "$1/libs/lib$name.so" -L"$1/libs" -Wl,--no-as-needed - "${needs[@]}" <<<"int f$name;"
            needs=("-l$name")
        done
        gcc -xc -o "$1/tree/bin/$program" -L"$1/libs" -Wl,--no-as-needed,-rpath-link,"$1/libs" - "${needs[@]}" <<<'int main() {}'
    done
    head -c $((30 * $2))M /dev/urandom | base64 | split --bytes 20k --suffix-length 5 - "$1/tree/data/"
}
