# Copies llama.cpp without ggml-sycl, so that a change to the backend rebuilds nothing of gcc's.

cp -r --no-preserve=mode /in/llama-cpp/. /out
rm -r /out/ggml/src/ggml-sycl

# llama.cpp asks git for its build number, and a source has no history.
if [[ ${LLAMA_CPP_VERSION-} =~ ^b([0-9]+)(-([0-9a-f]+))?$ ]]; then
    printf 'set(BUILD_NUMBER %s)\nset(BUILD_COMMIT %s)\n' "${BASH_REMATCH[1]}" "${BASH_REMATCH[3]:-unknown}" \
        >>/out/cmake/build-info.cmake
fi
