# Compiles only what llama-server adds to the libraries of llama-tests. Like them it is not
# optimised, which ggml, where a model's time goes, is.

cp -r --no-preserve=mode /in/llama-tests/lib/. /out
cp -r --no-preserve=mode --remove-destination /in/ggml-reference/lib/. /out
cp /in/ggml-reference/bin/libggml-cpu.so /out/libggml-cpu-x64.so

# conda's specs file adds /env/lib as a run path. -B finds gcc's built-in specs first.
x86_64-conda-linux-gnu-gcc -dumpspecs >specs
export CC=x86_64-conda-linux-gnu-gcc CXX=x86_64-conda-linux-gnu-g++ LD_LIBRARY_PATH=/env/lib

# Most of an unoptimised file's time goes to its headers, so the server's files are compiled together.
cat >unity.cmake <<'END'
cmake_language(DEFER CALL set_target_properties server-context PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 12)
END
cmake -S /in/host-source -B build -G Ninja --no-warn-unused-cli \
    -DCMAKE_PROJECT_llama.cpp_INCLUDE="$PWD/unity.cmake" \
    -DCMAKE_BUILD_TYPE=Release -DCMAKE_{C,CXX}_FLAGS_RELEASE= \
    -DBUILD_SHARED_LIBS=ON -DGGML_BACKEND_DL=ON \
    -DGGML_{NATIVE,OPENMP}=OFF -DLLAMA_{BUILD_TESTS,BUILD_UI,USE_PREBUILT_UI,OPENSSL}=OFF

cd build
objects=$(ninja -t inputs llama-server | grep '\.o$' | grep -vE '^(ggml|src)/|/llama-common\.dir/')
LD_PRELOAD=/env/lib/libjemalloc.so.2 ninja $objects
$CXX -B.. -s -pthread $objects -L/out -l{llama-common,llama,ggml,ggml-base,dl} -Wl,-rpath,'$ORIGIN' -o /out/llama-server
