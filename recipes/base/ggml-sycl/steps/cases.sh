# Compiles the program that runs our own cases, against the headers of the tree $HEADERS and the
# libggml-base in the folder $BASE.

# conda's specs file adds /env/lib as a run path. -B finds gcc's built-in specs first.
x86_64-conda-linux-gnu-gcc -dumpspecs >specs

mkdir /out/bin /out/lib
cp "$BASE"/libggml-base.so.* /out/lib
base=(/out/lib/*)
x86_64-conda-linux-gnu-g++ -B. -std=c++20 -O1 -Wall -Wextra -Werror -s -isystem "$HEADERS"/include \
    /in/sycl-checks-source/{cases,compare}.cpp "${base[0]}" -Wl,-rpath,'$ORIGIN/../lib' -ldl -o /out/bin/cases
