# Compiles llama.cpp's test-backend-ops, beside the plain CPU backend that it compares with.

cp -r --no-preserve=mode /in/ggml-reference/. /out

# conda's specs file adds /env/lib as a run path. -B finds gcc's built-in specs first.
x86_64-conda-linux-gnu-gcc -dumpspecs >specs

# The program exits 1 when a value is wrong, and so does ggml-sycl when it gives up. Tell them apart.
cat >verdict.c <<'EOF'
int __real_main(int count, char **arguments);

int __wrap_main(int count, char **arguments) { return __real_main(count, arguments) == 0 ? 0 : 3; }
EOF
x86_64-conda-linux-gnu-gcc -c verdict.c

x86_64-conda-linux-gnu-g++ -B. -std=c++17 -O1 -s -pthread -I/in/host-source/ggml/include \
    /in/host-source/tests/test-backend-ops.cpp verdict.o -Wl,--wrap=main -L/out/lib -lggml -lggml-base \
    -Wl,-rpath,'$ORIGIN/../lib' -o /out/bin/test-backend-ops
