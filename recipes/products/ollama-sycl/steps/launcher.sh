# Compiles bin/ollama, telling it which libstdc++ versions the pinned Ollama needs.

versions=$(x86_64-conda-linux-gnu-readelf --version-info /in/ollama/bin/ollama /in/ollama/lib/ollama/*.so |
    grep -oE '(GLIBCXX|CXXABI)_[0-9.]+' | sort -u | sed 's/.*/"&",/' | tr -d '\n')

# conda's specs file adds /env/lib as a run path. -B finds gcc's built-in specs first.
x86_64-conda-linux-gnu-gcc -dumpspecs >specs

mkdir /out/bin
x86_64-conda-linux-gnu-gcc -B. -O2 -Wall -Wextra -Werror -s -DNEEDED_VERSIONS="$versions" \
    /in/launcher-source/launcher.c -ldl -o /out/bin/ollama
