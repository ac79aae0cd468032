# Compiles this part's sources, and turns their kernels into device images.

ln -s /in/backend-plan/* .

# Parsing the SYCL headers costs more than most files' own code, so files with the same flags are one unit.
declare -A files_of=()
while read -r file command; do
    if [[ -e $file ]]; then files_of[$command]+=" $file"; fi
done <compile-commands

# Takes a name, a command and files. Splitting takes time by the square of the kernels, so each
# unit's are linked apart.
compile() {
    printf '#include "%s"\n' "${@:3}" | tee "$1.cpp"
    eval "$2 -c $1.cpp -o $1.o" 2>&1 | tee "$1.log" || return
    eval "$(<device-link-command) $1.o -o /out/$1.device.o" || return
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
