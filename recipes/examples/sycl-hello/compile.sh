mkdir /out/bin
icpx -fsycl -O2 /in/code/hello.cpp -o /out/bin/sycl-hello
