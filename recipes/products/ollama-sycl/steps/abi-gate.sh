# Proves that the built backend and the pinned Ollama agree on ggml's ABI.

# The gate compares whatever the headers declare, so list it from them.
enumerators() { sed -nE "/enum ggml_${1,,} \{/,/\};/ s/^ *GGML_$1_([A-Z0-9_]+).*/$1(\1)/p" /in/ggml/include/ggml.h; }
{
    for table in OP UNARY_OP GLU_OP TYPE; do
        enumerators $table | grep -v '(COUNT)'
    done
    grep -oP '^\} block_\K\w+' /in/ggml/src/ggml-common.h | sed 's/.*/BLOCK(&)/'
} >tables.inc

x86_64-conda-linux-gnu-g++ -std=c++20 -Wall -pthread -I. -isystem /in/ggml/include -isystem /in/ggml/src \
    /in/gate/*.cpp /in/ollama/lib/ollama/libggml-base.so.0 -ldl -o gate

# Run on the libraries that ship: a run path of /env/lib would pick the toolchain's copies.
libraries=/in/ollama/lib/ollama
for folder in /in/{oneapi-runtime,onemkl,onednn,opencl,level-zero}/lib /env/lib; do libraries+=:$folder; done
/lib64/ld-linux-x86-64.so.2 --inhibit-rpath '' --library-path "$libraries" \
    ./gate /in/ollama/lib/ollama/libggml-cpu-x64.so /in/backend/lib/libggml-sycl.so | tee /out/report.txt
