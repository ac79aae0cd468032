# Compiles the program that compares the backend with Ollama's CPU backend.

# conda's specs file adds /env/lib as a run path. -B finds gcc's built-in specs first.
x86_64-conda-linux-gnu-gcc -dumpspecs >specs
flags=(-B. -Wall -Wextra -Werror -s)

mkdir /out/bin
x86_64-conda-linux-gnu-g++ "${flags[@]}" -std=c++17 -I/in/ggml/include -I/in/sycl-checks-source /in/checks-source/*.cpp \
    /in/sycl-checks-source/compare.cpp /in/ollama/lib/ollama/libggml-base.so.0 -Wl,-rpath,/artifact/lib/ollama -ldl -o /out/bin/ops
