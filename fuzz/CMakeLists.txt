# `make fuzz` builds it. It is declared in every build, so that clang-tidy finds its flags.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(firn_fuzz EXCLUDE_FROM_ALL ${sources})
target_precompile_headers(firn_fuzz REUSE_FROM firn_pch)
target_link_libraries(firn_fuzz PRIVATE firn_api)
target_link_options(firn_fuzz PRIVATE -fsanitize=fuzzer)
