# What a first chat costs the processor on a simulated GPU, with a warmed kernel cache and with none.

OLLAMA_TOOLS=$SCRIPTS/../../../tests/tools/ollama

# Fills the working folder with today's Ollama, its runner, a driver and a model.
prepare_first_run() {
    "$OLLAMA_TOOLS/release.sh" 0.40.18 release
    tar -xf "$("$BUNDLE" build --with ollama=0.40.18)" -C release/dist
    mkdir driver
    cat >driver/recipe.toml <<'END'
schema = 2
name = "driver"
version = "1"
source.driver = { debs = ["libze-intel-gpu1", "intel-opencl-icd"], suite = "testing", depends = true }
END
    "$BUNDLE" lock driver
    ln -s "$(tree_of driver driver)" driver/tree
    python3 "$SCRIPTS/llama-8b-layers.py" models
}

# FAMILY: prints the microseconds after `bundle warm`, and then with an empty cache.
first_run() {
    local home simulated
    for home in warmed empty; do
        simulated=(env -i PATH=/usr/bin HOME="$PWD/$1-$home" OLLAMA_MODELS="$PWD/models" OLLAMA_FLASH_ATTENTION=1)
        simulated+=("$OLLAMA_TOOLS/simulate.sh" "$1" driver/tree)
        [[ $home == empty ]] || "${simulated[@]}" "$BUNDLE" warm --prefix release/dist
        "${simulated[@]}" "$OLLAMA_TOOLS/first-run.sh" release/dist/bin/ollama localhost/bench/llama-8b-layers >"$1-$home.log"
        grep -q 'offloaded 3/3 layers' "$1-$home.log"
        tail -n 1 "$1-$home.log"
    done
}
