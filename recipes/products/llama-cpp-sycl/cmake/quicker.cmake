# Shortens the build of llama.cpp's programs. ggml's kernels keep their flags and their files.
option(UNITY "Compile files together, since half of each one's time goes to its headers" ON)

# Takes a target, a source property, its value, and patterns from the top of the tree.
function(set_for_files target property value)
    file(GLOB files ${ARGN})
    set_source_files_properties(${files} TARGET_DIRECTORY ${target} PROPERTIES ${property} "${value}")
endfunction()

function(quicken)
    get_directory_property(variants DIRECTORY ggml/src BUILDSYSTEM_TARGETS)
    list(FILTER variants INCLUDE REGEX "^ggml-cpu-[a-z0-9]+$")
    foreach(target IN LISTS variants)
        target_precompile_headers(${target} PRIVATE
            "$<$<COMPILE_LANGUAGE:CXX>:${CMAKE_CURRENT_FUNCTION_LIST_DIR}/kernel-headers.hpp>")
    endforeach()

    # Arguments, chat templates and HTTP are slow to optimise, and no token waits for them.
    foreach(target cpp-httplib llama-common server-context llama-server-impl llama-cli-impl llama-bench-impl)
        if(TARGET ${target})
            target_compile_options(${target} PRIVATE -O1)
        endif()
    endforeach()
    if(NOT TARGET llama-common)
        return()
    endif()
    set_for_files(llama-common COMPILE_FLAGS "${CMAKE_CXX_FLAGS_RELEASE}"
        common/sampling.cpp common/speculative.cpp common/ngram*.cpp)
    if(NOT UNITY)
        return()
    endif()

    foreach(target llama server-context llama-cli-impl)
        if(TARGET ${target})
            set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 12)
        endif()
    endforeach()
    set_target_properties(llama-common PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
    set_for_files(llama-common UNITY_GROUP rest common/*.cpp)
    set_for_files(llama-common UNITY_GROUP chat common/chat*.cpp common/peg*.cpp)
    set_for_files(llama-common UNITY_GROUP jinja common/jinja/*.cpp)
    set_for_files(llama-common UNITY_GROUP parsers common/parsers/*.cpp)
    set_for_files(llama SKIP_UNITY_BUILD_INCLUSION OFF src/llama*.cpp)

    # These use a name that another file uses too.
    set_for_files(llama-common SKIP_UNITY_BUILD_INCLUSION ON common/chat.cpp common/json.cpp common/json-schema.cpp)
    set_for_files(llama SKIP_UNITY_BUILD_INCLUSION ON src/llama-kv-cache-dsv4.cpp)
endfunction()

cmake_language(DEFER CALL quicken)
