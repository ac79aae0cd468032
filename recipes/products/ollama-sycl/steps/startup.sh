# Compiles what the runner does as it is loaded. It has no kernel, so gcc serves.

ggml=/in/backend-plan/ggml
x86_64-conda-linux-gnu-g++ -std=c++17 -O1 -fPIC -Wall -Wextra -Werror -Wno-deprecated-declarations \
    -isystem /env/include -isystem $ggml/include -isystem $ggml/src \
    -c -xc++ - -o /out/startup.o < <(printf '#include "%s"\n' /in/startup-source/*.cpp)
