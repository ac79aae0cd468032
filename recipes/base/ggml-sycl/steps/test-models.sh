# Saves the made-up models of llama.cpp's test-llama-archs, and compiles the program that runs them.

# The optimised ggml replaces the one that was built with the test.
cp -r --no-preserve=mode /in/llama-tests/lib /out
cp -r --no-preserve=mode --remove-destination /in/ggml-reference/. /out

# Older releases save a model without first loading the CPU backend that they need for it.
cat >load.c <<'EOF'
void ggml_backend_load_all(void);

__attribute__((constructor)) static void load(void) { ggml_backend_load_all(); }
EOF
x86_64-conda-linux-gnu-gcc -shared -fPIC load.c -L/in/llama-tests/lib -lggml -Wl,-rpath,/in/llama-tests/lib -o load.so

# conda's specs file adds /env/lib as a run path. -B finds gcc's built-in specs first.
x86_64-conda-linux-gnu-gcc -dumpspecs >specs
compile=(x86_64-conda-linux-gnu-g++ -B. -std=c++20 -Wall -Wextra -s -I/in/host-source/{,ggml/}include -L/out/lib)
"${compile[@]}" /in/sycl-checks-source/rescale.cpp -lggml-base -o rescale
"${compile[@]}" /in/sycl-checks-source/models.cpp -lllama -lggml -lggml-base -Wl,-rpath,'$ORIGIN/../lib' -o /out/bin/models

mkdir all /out/models
for model in $MODELS; do
    # A save holds every form of the architecture, and later releases take the name for a pattern.
    LD_LIBRARY_PATH=/env/lib LD_PRELOAD=$PWD/load.so /in/llama-tests/bin/test-llama-archs -a "${model%-*}" -s 1 -o all
    LD_LIBRARY_PATH=/out/lib:/env/lib ./rescale "all/$model.gguf"
    cp "all/$model.gguf" /out/models
done
