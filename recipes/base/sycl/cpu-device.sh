# Gathers what the SYCL CPU device needs beyond the artifact, and nothing more, so
# that putting it on LD_LIBRARY_PATH cannot hide a library missing from the artifact.

mkdir /out/lib
cp /in/opencl/lib/{cl*,libocl_svml_*,libcommon_clang.so.*,libintelocl.so} /out/lib
cp /in/oneapi-runtime/lib/{libtbb.so.12,libtbbmalloc.so.2} /out/lib
# A recipe that leaves out oneMKL's code for the processor makes it an input here.
if [[ -d /in/onemkl/lib ]]; then cp /in/onemkl/lib/libmkl_{,vml_}{def,mc3,avx2,avx512}.so.2 /out/lib; fi
