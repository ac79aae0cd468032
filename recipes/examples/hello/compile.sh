# The run path finds the collected libraries wherever the artifact is unpacked.
x86_64-conda-linux-gnu-gcc -O2 -DGREETING="\"$GREETING\"" \
    -I/in/zlib/include /in/code/hello.c -L/in/zlib/lib -lz \
    -Wl,-rpath,'$ORIGIN/../lib' -o /out/hello
