# Compiles the ggml-sycl of the tree $BACKEND with icpx, against the headers of the
# tree $HEADERS and the libggml-base in the folder $BASE.

# The backend's folder expects to lie inside ggml's tree.
mkdir -p ggml/src
cp -r --no-preserve=mode "$HEADERS"/include ggml/
cp "$HEADERS"/src/*.h ggml/src/
cp "$BACKEND"/CMakeLists.txt ggml/
cp "$BACKEND"/include/ggml-sycl.h ggml/include/
cp -r --no-preserve=mode "$BACKEND"/src/ggml-sycl ggml/src/
# A unity build needs a guard in every header, and some releases lack one.
for header in ggml/src/ggml-sycl/*.hpp; do printf '\n#pragma once\n' >>"$header"; done
base=("$BASE"/libggml-base.so.*)

# oneMKL's CMake package looks for libmkl_*.so links, which wheels cannot hold.
export MKLROOT=/build/mkl
mkdir -p mkl/lib
ln -s /in/onemkl/include mkl/include
cp -r /in/onemkl/lib/cmake mkl/lib/
for library in /in/onemkl/lib/libmkl_*.so.*; do
    name=${library##*/}
    ln -s "$library" "mkl/lib/${name%.*}"
done

mkdir include
ln -s /in/level-zero-headers include/level_zero

# Intel's libraries have a RUNPATH, which LD_LIBRARY_PATH outranks, and a mix of two releases
# gives garbage. What the backend needs itself is found by its RPATH instead, and loaded first.
pinned=(
    /in/oneapi-runtime/lib/lib{ur_loader,ur_adapter_{level_zero,level_zero_v2,opencl}}.so.0
    /in/oneapi-runtime/lib/{libumf.so.1,libhwloc.so.15,libintlc.so.5,lib{imf,irng,svml}.so}
    /in/opencl/lib/libOpenCL.so.1
    /in/level-zero/lib/libze_loader.so.1
)

dnn=OFF f16=OFF
[[ $GEMM == onednn ]] && dnn=ON pinned+=(/in/oneapi-runtime/lib/libtbb.so.12)
[[ $PRECISION == f16 ]] && f16=ON

# oneMKL's threading layer serves only CPU devices, so take the smallest.
cmake -S /in/backend-cmake -B build -G Ninja --no-warn-unused-cli \
    -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_CXX_COMPILER=icpx \
    -DCMAKE_INSTALL_PREFIX=/out \
    -DCMAKE_INCLUDE_PATH=/build/include \
    -DCMAKE_PREFIX_PATH="$MKLROOT;/in/onednn;/in/backend-cmake/onednn" \
    -DCMAKE_REQUIRE_FIND_PACKAGE_DNNL=ON \
    -DGGML_DIR=/build/ggml \
    -DGGML_BASE_LIBRARY="${base[0]}" \
    -DGGML_SYCL_DNN=$dnn \
    -DGGML_SYCL_F16=$f16 \
    -DMKL_THREADING=sequential \
    -DMKL_SYCL_THREADING=sequential \
    -DPINNED_LIBRARIES="$(IFS=';'; echo "${pinned[*]}")" \
    -DZE_LOADER_LIB=/in/level-zero/lib/libze_loader.so.1

# Another commit may use one name in two files. The sources alone decide this, never
# a compiler that was killed, so a key still has one result.
if ! ninja -C build -j "$JOBS" | tee ninja.log; then
    grep -qE 'error: .*(redefin|redeclar|ambiguous|conflicting)' ninja.log
    echo "These sources clash in a unity build: compiling them one by one."
    cmake -DUNITY=OFF build
    ninja -C build -j "$JOBS"
fi

echo "Milliseconds for each unit, and for the link:"
while read -r start end _ file _; do echo "$((end - start)) ${file##*/}"; done < <(grep -v '^#' build/.ninja_log)

# ggml turns these off with only a message when it dislikes what it finds.
imports=$(x86_64-conda-linux-gnu-nm --dynamic --undefined-only /out/lib/libggml-sycl.so)
require() {
    [[ $imports == *" $1"* ]] && return
    echo "$2, but libggml-sycl.so does not call $1: see CMake's output above" >&2
    exit 1
}
if [[ $dnn == ON ]]; then
    require dnnl_ "gemm=onednn"
fi
if grep -q ze_loader ggml/src/ggml-sycl/CMakeLists.txt; then
    require zeMemAllocDevice "this ggml-sycl calls Level Zero"
fi
