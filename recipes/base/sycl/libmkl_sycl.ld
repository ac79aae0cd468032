/* What `icpx -qmkl` links. Intel's own names every domain, and only BLAS is here. */
INPUT(-lmkl_sycl_blas)
