# Builds whisper.cpp with gcc, and with backends that are loaded at run time.

cp -r --no-preserve=mode /in/whisper-cpp code
cp -r --no-preserve=mode /in/ggml code/ggml
# The GPU does the work, so two of ggml's 14 builds for the processor are enough.
sed -i -E '/^ *ggml_add_cpu_backend_variant\(/{/\((x64|haswell)[ )]/!d}' code/ggml/src/CMakeLists.txt

# conda's specs file adds /env/lib as a run path. -B finds gcc's built-in specs first.
gcc -dumpspecs >specs
export CC=gcc CXX=g++ LDFLAGS="-B/build -s -Wl,--disable-new-dtags"

# ggml has its own thread pool, which spares shipping libgomp.
cmake -S code -B build -G Ninja \
    -DCMAKE_BUILD_WITH_INSTALL_RPATH=ON \
    -DCMAKE_INSTALL_RPATH='$ORIGIN/../lib' \
    -DGGML_BACKEND_DL=ON \
    -DGGML_CPU_ALL_VARIANTS=ON \
    -DGGML_NATIVE=OFF \
    -DGGML_OPENMP=OFF \
    -DWHISPER_BUILD_TESTS=OFF
programs=(whisper-{cli,server,bench})
LD_PRELOAD=/env/lib/libjemalloc.so.2 ninja -C build "${programs[@]}"

mkdir /out/{bin,lib,libexec}
find build -name 'lib*.so.*' -exec cp -P -t /out/lib {} +
cp build/bin/libggml-cpu-*.so /out/libexec
for program in "${programs[@]}"; do
    cp "build/bin/$program" /out/libexec
    ln -s "../libexec/$program" /out/bin
done
