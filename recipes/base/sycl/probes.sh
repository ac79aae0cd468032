# Compiles the check `kernel`, and what a simulated GPU needs.

# conda's specs file adds /env/lib as a run path. -B finds gcc's built-in specs first.
gcc -dumpspecs >specs
flags=(-Wall -Wextra -Werror -s)

mkdir /out/bin /out/lib
gcc -B. "${flags[@]}" /in/sycl-probes-source/with-runtime.c -o /out/bin/with-runtime
gcc -B. "${flags[@]}" -shared -fPIC /in/sycl-probes-source/simulation.c -o /out/lib/simulation.so
icpx -fsycl "${flags[@]}" /in/sycl-probes-source/kernel.cpp -o /out/bin/kernel
