# The usual recipe, on the same pins: install the toolchain, CMake and ninja, copy by glob, tar | gzip.

install_toolchain() {
    [[ ! -e env ]] || return 0
    { echo @EXPLICIT; printf 'file://%s\n' "$WORK"/oneapi/*/*.{conda,tar.bz2}; } >explicit.txt
    ./micromamba create --quiet --yes --offline --no-rc --root-prefix mamba --prefix "$PWD/env" --file explicit.txt
    python3 -m venv --without-pip intel
    python3 -m pip --python intel/bin/python install --quiet --no-index --no-deps "$WORK"/wheels/*.whl
    for library in intel/lib/libmkl_*.so.*; do ln -sf "${library##*/}" "${library%.*}"; done
}

# Takes the folder of ggml's CMakeLists.txt, and more options for CMake.
compile_backend() {
    local intel=$PWD/intel tools=$PWD/env/bin
    export PATH=$tools:$PATH ONEAPI_ROOT=$PWD/env MKLROOT=$intel
    export ICPXCFG=$tools/x86_64-conda-linux-gnu-icpx.cfg ICXCFG=$tools/x86_64-conda-linux-gnu-icx.cfg
    cmake -G Ninja -B build -S "$@" -DCMAKE_BUILD_TYPE=Release \
        -DCMAKE_C_COMPILER=icx -DCMAKE_CXX_COMPILER=icpx \
        -DCMAKE_PREFIX_PATH="$intel;$DNNL_PACKAGE" -DCMAKE_REQUIRE_FIND_PACKAGE_DNNL=ON \
        -DGGML_SYCL=ON -DGGML_SYCL_F16=ON -DGGML_CPU=OFF -DGGML_BACKEND_DL=ON -DGGML_NATIVE=OFF \
        -DGGML_BUILD_TESTS=OFF -DGGML_BUILD_EXAMPLES=OFF -DBUILD_SHARED_LIBS=ON \
        -DMKL_THREADING=sequential -DMKL_SYCL_THREADING=sequential
    ninja -C build ggml-sycl
}

# What `llama-cpp-sycl` ships beside the backend. gcc builds it, since icpx is reported never to
# finish one of the CPU variants.
compile_programs() {
    local tools=$PWD/env/bin
    export PATH=$tools:$PATH CC=x86_64-conda-linux-gnu-gcc CXX=x86_64-conda-linux-gnu-g++
    cmake -G Ninja -B programs -S "$1" -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=ON \
        -DGGML_BACKEND_DL=ON -DGGML_CPU_ALL_VARIANTS=ON -DGGML_NATIVE=OFF -DGGML_OPENMP=OFF \
        -DLLAMA_BUILD_EXAMPLES=OFF -DLLAMA_BUILD_TESTS=OFF -DLLAMA_BUILD_UI=OFF \
        -DLLAMA_USE_PREBUILT_UI=OFF -DLLAMA_OPENSSL=OFF
    ninja -C programs llama-server llama-cli llama-bench
}

copy_by_glob() {
    mkdir -p runner
    cp -a build/bin/libggml-sycl.so intel/lib/lib{sycl,ur_,umf,hwloc,svml,imf,irng,intlc,tbb,dnnl,OpenCL}* \
        intel/lib/libmkl_{core,intel_ilp64,sequential,sycl_blas}.so* runner/
    tar -cf - runner | gzip >runner.tar.gz
}
