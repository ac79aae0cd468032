# Compiles the check programs that need no ggml.

# conda's specs file adds /env/lib as a run path. -B finds gcc's built-in specs first.
x86_64-conda-linux-gnu-gcc -dumpspecs >specs
flags=(-B. -Wall -Wextra -Werror -s)

mkdir /out/bin
x86_64-conda-linux-gnu-gcc "${flags[@]}" /in/sycl-checks-source/load.c -ldl -o /out/bin/load
x86_64-conda-linux-gnu-g++ "${flags[@]}" -std=c++17 /in/sycl-checks-source/listed-ops.cpp -o /out/bin/listed-ops
cp /in/sycl-checks-source/ops.txt /out
