# An owner's machine in the folder `root`, and the servers that it downloads from.

# The store of this run's cold build, if there was one.
newest_store() {
    if [[ -e $WORK/newest ]]; then echo "$WORK/newest"; else echo "$BUNDLE_STORE"; fi
}

# RELEASE STORE: publishes its runner. The checks take minutes and are no part of the race, so this
# copy of the recipe keeps them all for another output.
publish_runner() {
    local folder=$WORK/publisher
    [[ ! -e $folder/$1 ]] || return 0
    mkdir -p "$folder"
    (
        cd "$folder"
        if [[ ! -e keys ]]; then
            "$BUNDLE" keygen keys
            "$BUNDLE" init
            for check in $(grep -rhoP '^\[check\.\K[\w-]+(?=\])' recipes | sort -u); do
                sed -i "/^\[check\.$check\]/,/^\(\[\|$\)/{/^outputs/d}; /^\[check\.$check\]/a outputs = ['full']" $(find recipes -name '*.toml')
            done
            printf "\n[check.sycl-runtime]\noutputs = ['full']\n" >>recipes/ggml-sycl.toml
        fi
        "$BUNDLE" publish --with "ollama=$1" --offline --store "$2" --cache "$WORK/served/runners" --sign keys/bundle.key
        "$BUNDLE" build --with "ollama=$1" --offline --store "$2" | xargs -d '\n' -I{} cp {} "$WORK/served/runner-$1"
        touch "$1"
    ) >&2
}

# A Python index with a page for each pinned wheel.
serve_wheels() {
    local wheel name
    mkdir -p "$WORK/served"
    ln -sfn ../wheels "$WORK/served/wheels"
    for wheel in "$WORK"/wheels/*.whl; do
        wheel=${wheel##*/} name=${wheel%%-*}
        mkdir -p "$WORK/served/simple/${name//_/-}"
        echo "<a href='/wheels/$wheel'>$wheel</a>" >"$WORK/served/simple/${name//_/-}/index.html"
    done
}

# The real Ollama 0.40.18, which the tests keep in the same place.
current_ollama() {
    local folder
    folder=$(dirname "$BUNDLE_STORE")/bundle-tests/ollama-0.40.18
    if [[ ! -e $folder.done ]]; then
        "$CHECKOUT/tests/tools/ollama/release.sh" 0.40.18 "$folder" >&2
        touch "$folder.done"
    fi
    echo "$folder/dist"
}

# The recipes' CPU device stands in for a GPU, so that `setup` ends with its whole diagnosis.
prepare_device() {
    local base=$CHECKOUT/recipes/base script input
    script=$(<"$base/sycl/cpu-device.sh")
    for input in oneapi-runtime onemkl opencl; do
        script=${script//\/in\/$input\//$(tree_of ollama-sycl $input --with ollama=0.24.0)/}
    done
    mkdir device
    bash -ec "${script//\/out\//$PWD/device/}"
    python3 - "$PWD/device" "$base"/{sycl,ggml-sycl}/devices.toml >device/variables <<'END'
import sys, tomllib
for file in sys.argv[2:]:
    for name, value in tomllib.load(open(file, "rb"))["device"]["cpu"]["vars"].items():
        print(f"{name}={value.replace('/in/cpu-device', sys.argv[1])}")
END
}

# With this host's C and C++ libraries, and an empty store.
new_machine() {
    local name libraries=root/usr/lib/x86_64-linux-gnu
    remove root store
    mkdir -p $libraries
    for name in ld-linux-x86-64.so.2 lib{c,m,stdc++}.so.6 lib{dl,resolv}.so.2 libpthread.so.0 lib{gcc_s,rt,z}.so.1; do
        ln -s "$(realpath "$(gcc -print-file-name=$name)")" "$libraries/$name"
    done
}

# TREE: does what Ollama's installer does.
install_ollama() {
    remove root/usr/local/lib/ollama
    mkdir -p root/usr/local
    cp -rP --remove-destination "$1"/{bin,lib} root/usr/local
    find root/usr/local/{bin,lib} -type d -exec chmod u+w {} +
}

owners_setup() {
    local variables
    mapfile -t variables <device/variables
    env "${variables[@]}" BUNDLE_PYTHON_INDEX="$SERVER/simple" "$BUNDLE" setup --root root --store store \
        --yes --require-cache --cache "$SERVER/runners" --trust "$WORK/publisher/keys/bundle.pub"
}

has_the_built_files() {
    mkdir built
    tar -xf "$WORK/served/runner-0.40.18" -C built
    diff -r {built,root/usr/local}/lib/ollama/sycl
}
