# Refuses a release whose own patches change ggml: the runner is compiled against the stock one.

# Each line of a diff that can name a file, with the first folder that `git apply` drops.
header='^(diff --git( \S+)?|---|\+\+\+|(rename|copy) (from|to)) "?([^/ ]+/)?ggml/'
cd /in/ollama-source
patches=$(grep -rlE --include='*.patch' --include='*.diff' "$header" | sort) || (($? == 1))
if [[ $patches ]]; then
    echo "Ollama $OLLAMA_SOURCE_VERSION changes ggml/ with these patches, so a runner built from its llama.cpp may not fit it:"
    echo "$patches"
    echo "Use another release of Ollama, or a later bundle that lists this one."
    exit 1
fi >&2
