# Gathers what the SYCL CPU device needs beyond the artifact, and nothing more, so
# that putting it on LD_LIBRARY_PATH cannot hide a library missing from the artifact.

mkdir /out/lib
cp /in/opencl/lib/{cl*,libocl_svml_*,libcommon_clang.so.*,libintelocl.so} /out/lib
cp /in/oneapi-runtime/lib/{libtbb.so.12,libtbbmalloc.so.2} /out/lib
# oneMKL opens some of these on a CPU device only.
cp /in/onemkl/lib/libmkl_{,vml_}{def,mc3,avx2,avx512}.so.2 /out/lib
