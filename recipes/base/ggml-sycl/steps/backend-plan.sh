# Lays out the ggml-sycl of the tree $BACKEND with the headers of the tree $HEADERS, and asks
# upstream's CMake for the commands that build it. Later steps link all of it into /build.

# The backend's folder expects to lie inside ggml's tree.
mkdir -p ggml/src
cp -r --no-preserve=mode "$HEADERS"/include ggml/
cp "$HEADERS"/src/*.h ggml/src/
cp "$BACKEND"/CMakeLists.txt ggml/
cp "$BACKEND"/include/ggml-sycl.h ggml/include/
cp -r --no-preserve=mode "$BACKEND"/src/ggml-sycl ggml/src/
# A unit of many files needs a guard in every header, and some releases lack one.
for header in ggml/src/ggml-sycl/*.hpp; do printf '\n#pragma once\n' >>"$header"; done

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

cmake -S /in/backend-cmake -B build -G Ninja --no-warn-unused-cli \
    -DCMAKE_INCLUDE_PATH=/build/include \
    -DCMAKE_REQUIRE_FIND_PACKAGE_DNNL=ON \
    -DGGML_DIR=/build/ggml \
    -DGGML_BASE_LIBRARY=/build/libggml-base.so \
    -DGGML_SYCL_DNN=$dnn \
    -DGGML_SYCL_F16=$f16 \
    -DPINNED_LIBRARIES="$(IFS=';'; echo "${pinned[*]}")" \
    -DZE_LOADER_LIB=/in/level-zero/lib/libze_loader.so.1

# A line for each source, with its path and then its command; the last is the link.
ninja -C build -t commands ggml-sycl >commands
sed -nE 's/^(.*) -MD -MT .* -c (\S+)$/\2 \1/p' commands >/out/compile-commands
link=$(sed -nE '$s/^: && (.*) && :$/\1/p' commands | sed -E 's/( \S+\.cpp\.o)+/ @objects/')
if [[ $link != *" -shared "*@objects* ]] || (($(wc -l </out/compile-commands) + 1 != $(wc -l <commands))); then
    echo "This ggml-sycl is built by other commands than compiles and one link:" >&2
    cat commands >&2
    exit 1
fi
echo "$link" >/out/link-command
echo "${link%% -shared *} -fsycl-link" | sed -E 's/ "?-Wl,\S+//g' >/out/device-link-command

mv ggml include /out
