// Stands in for oneMKL's umbrella header. The backend calls only BLAS, and the
// compiler parses every header twice, for the host and for the device.
#include <oneapi/mkl/blas.hpp>

// Without __INTEL_MKL__, the backend leaves out its mixed-precision products.
#include <mkl_version.h>
