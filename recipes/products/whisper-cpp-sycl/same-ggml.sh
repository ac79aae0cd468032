# Refuses a ggml other than the one that the runner's backend was compiled against. The two would
# load together, and disagree on the numbers of ops and the layout of tensors.

cd /in/ggml
headers=$(find include src -maxdepth 1 -name '*.h' ! -name ggml-sycl.h | sort | xargs cat | sha256sum)
if ! grep -qa "ggml_headers_${headers%% *}" /in/runner/lib/ollama/sycl/libggml-sycl.so; then
    echo "The source \`ggml\` has other headers than the ggml of the runner's backend." >&2
    echo "Take it from the llama.cpp of the Ollama release that the source \`runner\` names." >&2
    exit 1
fi
