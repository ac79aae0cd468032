# Compiles this part's sources, and turns their kernels into device images.

ln -s /in/backend-plan/* .

# Parsing the SYCL headers costs more than most files' own code, so files with the same flags are one unit.
declare -A files_of=()
while read -r file command; do
    if [[ -e $file ]]; then files_of[$command]+=" $file"; fi
done <compile-commands

# Takes the arguments of icpx's llvm-foreach, which spins while it waits and so takes a second core.
for_each_image() {
    local images=${1#--in-file-list=} results=${4#--out-file-list=} image command
    while [[ $1 != -- ]]; do shift; done
    shift
    while read -r image; do
        command=("${@/#"$images"/$image}")
        "${command[@]/#"$results"/$image.spv}" || return
        echo "$image.spv"
    done <"$images" >"$results"
}

# Runs the commands that icpx would.
link_device() {
    eval "$(<device-link-command) -### $1.o -o /out/$1.device.o" 2>"$1.link" || return
    mkdir -p $(grep -o '/tmp/icpx-\w*' "$1.link")
    eval "$(sed -En '/llvm-spirv"/s/^ "[^"]*llvm-foreach"/ for_each_image/; s/^ .*/& \&\&/p' "$1.link") true"
}

# Takes a name, a command and files. Splitting takes time by the square of the kernels, so each
# unit's are linked apart.
compile() {
    printf '#include "%s"\n' "${@:3}" | tee "$1.cpp"
    eval "LD_PRELOAD=/env/lib/libjemalloc.so.2 $2 -c $1.cpp -o $1.o" 2>&1 | tee "$1.log" || return
    link_device "$1" || return
    /env/bin/compiler/clang-offload-bundler -unbundle -type=o -targets=host-x86_64-conda-linux-gnu \
        -input="$1.o" -output="/out/$1.host.o"
}

count=0
for command in "${!files_of[@]}"; do
    unit=$PART-$((++count))
    compile "$unit" "$command" ${files_of[$command]} && continue
    # Another commit may use one name in two files. The sources alone decide this, never
    # a compiler that was killed, so a key still has one result.
    grep -qE 'error: .*(redefin|redeclar|ambiguous|conflicting)' "$unit.log"
    echo "These sources clash in one unit: compiling them one by one."
    for file in ${files_of[$command]}; do compile "$PART-$((++count))" "$command" "$file"; done
done
