# Builds the $TARGETS of llama.cpp with gcc: programs and backends go to bin, libraries to lib.

# conda's specs file adds /env/lib as a run path. -B finds gcc's built-in specs first.
x86_64-conda-linux-gnu-gcc -dumpspecs >specs
export CC=x86_64-conda-linux-gnu-gcc CXX=x86_64-conda-linux-gnu-g++ LDFLAGS="-B/build -s -Wl,--disable-new-dtags"
# Some commits run a helper that they have just compiled, which then needs the toolchain's libstdc++.
export LD_LIBRARY_PATH=/env/lib

# ggml has its own thread pool, which spares shipping libgomp. The web page is a download.
cmake -S /in/host-source -B build -G Ninja --no-warn-unused-cli \
    -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_BUILD_WITH_INSTALL_RPATH=ON \
    -DCMAKE_INSTALL_RPATH='$ORIGIN/../lib' \
    -DBUILD_SHARED_LIBS=ON \
    -DGGML_BACKEND_DL=ON \
    -DGGML_CPU_ALL_VARIANTS="${CPU_VARIANTS-OFF}" \
    -DGGML_NATIVE=OFF \
    -DGGML_OPENMP=OFF \
    -DLLAMA_BUILD_EXAMPLES=OFF \
    -DLLAMA_BUILD_TESTS=OFF \
    -DLLAMA_BUILD_UI=OFF \
    -DLLAMA_USE_PREBUILT_UI=OFF \
    -DLLAMA_CURL=OFF \
    -DLLAMA_OPENSSL=OFF \
    ${CMAKE_OPTIONS-}
export LD_PRELOAD=/env/lib/libjemalloc.so.2
# With no -j, ninja takes its jobs from the step's jobserver.
if ! ninja -C build $TARGETS | tee ninja.log; then
    # As for the backend's units, the sources alone decide this.
    grep -q ^UNITY:BOOL=ON build/CMakeCache.txt
    grep -qE 'error: .*(redefin|redeclar|ambiguous|conflict)' ninja.log
    echo "These sources clash when compiled together: compiling them one by one."
    cmake -DUNITY=OFF build
    ninja -C build $TARGETS
fi

echo "Seconds of compiling for each target:"
declare -A spent=()
while read -r start end _ file _; do
    if [[ $file =~ ([^/]+)\.dir/ ]]; then spent[${BASH_REMATCH[1]}]=$((${spent[${BASH_REMATCH[1]}]-0} + end - start)); fi
done <build/.ninja_log
for target in "${!spent[@]}"; do echo "$((${spent[$target]} / 1000)) $target"; done | sort -rn

mkdir /out/bin /out/lib
for file in build/bin/*; do
    case ${file##*/} in
        libggml-cpu* | llama-* | test-*) cp -P "$file" /out/bin ;;
        *) cp -P "$file" /out/lib ;;
    esac
done
