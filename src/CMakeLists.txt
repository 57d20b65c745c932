# The outside libraries that a folder is the first to need. tests/test_source.py has the layers.
set(base_needs Arrow::arrow_shared AWS::aws-checksums Boost::json Boost::url fmt::fmt mimalloc OpenSSL::Crypto prometheus-cpp::core spdlog::spdlog Threads::Threads ${utf8proc_LIBRARY} yaml-cpp::yaml-cpp)
set(iceberg_needs ${isal_LIBRARY} roaring::roaring Snappy::snappy ZLIB::ZLIB zstd::libzstd_shared)
set(storage_needs aws-cpp-sdk-core aws-cpp-sdk-s3 aws-cpp-sdk-sts CURL::libcurl)
set(db_needs ${pq_LIBRARY} SQLite3::SQLite3)
set(http_needs OpenSSL::SSL)
set(table_needs Arrow::arrow_shared Boost::context ${ORC_LIBRARY} Parquet::parquet_shared)
set(engine_needs ${duckdb_LIBRARY})
set(formats_needs ${iconv_LIBRARY} simdjson::simdjson)
set(streams_needs ${protobuf_LIBRARY} absl::log_internal_check_op absl::log_internal_message absl::hash absl::raw_hash_set ${rdkafka_LIBRARY})
set(api_needs firn_assets pugixml::pugixml)
set(mount_needs ${fuse3_LIBRARY})
set(cli_needs ${edit_LIBRARY})

file(GLOB folders RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *)
list(REMOVE_ITEM folders CMakeLists.txt)
foreach(folder IN LISTS folders)
  firn_library(${folder} ${${folder}_needs})
endforeach()
target_compile_options(firn_engine PRIVATE $<$<CXX_COMPILER_ID:Clang>:--include=${PROJECT_SOURCE_DIR}/cmake/clang_duckdb.h>)
# GCC 15 reports a write out of bounds in fmt's code for doubles, depending on what it inlines.
target_compile_options(firn_engine PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-array-bounds>)
target_link_libraries(firn_tests PRIVATE firn_all)

add_library(firn_main OBJECT cli/main.cpp)
set_target_properties(firn_main PROPERTIES UNITY_BUILD OFF)
target_precompile_headers(firn_main REUSE_FROM firn_pch)
add_executable(firn $<TARGET_OBJECTS:firn_main>)
target_link_libraries(firn PRIVATE firn_all)
if(NOT FIRN_SANITIZE)
  target_sources(firn PRIVATE cli/allocator.cpp)
endif()

# At -O2 GCC leaves nearly every loop scalar.
set_source_files_properties(table/write/column_stats.cpp table/pages/leaves.cpp table/pages/page_encoding.cpp table/pages/shared_dictionaries.cpp
  PROPERTIES COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>)
set_source_files_properties(engine/vectors.cpp table/read/packed_column.cpp
  PROPERTIES COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>)

# For tests: firn with src/table under ASan and UBSan. The linker takes these files in place of the
# library's, which spares a second build of all the rest.
get_target_property(table_sources firn_table SOURCES)
add_executable(firn_sanitized $<TARGET_OBJECTS:firn_main> ${table_sources})
firn_batch(firn_sanitized ${table_sources})
target_compile_options(firn_sanitized PRIVATE -Og -fsanitize=address,undefined -fno-sanitize-recover=all -w)
target_link_options(firn_sanitized PRIVATE -fsanitize=address,undefined)
target_link_libraries(firn_sanitized PRIVATE firn_all)
