# One library per folder of src/. Files named *_test.cpp or test_*.cpp go into firn_tests instead.

# Every target compiles with the same flags, so that all can share two precompiled headers.
include_directories(${PROJECT_SOURCE_DIR}/src)
include_directories(SYSTEM ${CMAKE_PREFIX_PATH}/include)
add_compile_options(-pthread)
set(FIRN_COMMON_HEADERS
  <algorithm> <atomic> <chrono> <condition_variable> <deque> <expected> <filesystem> <functional>
  <list> <map> <memory> <mutex> <optional> <ranges> <set> <span> <string> <thread> <unordered_map>
  <unordered_set> <variant> <vector> <boost/json.hpp> <fmt/format.h> <fmt/ranges.h>)

file(CONFIGURE OUTPUT empty.cpp CONTENT "")
add_library(firn_pch OBJECT ${CMAKE_BINARY_DIR}/empty.cpp)
target_precompile_headers(firn_pch PRIVATE ${FIRN_COMMON_HEADERS})

# A folder's files compile in batches, in a third of the time. So a name in an unnamed namespace
# must be the only one in its folder; a test checks that.
set(CMAKE_UNITY_BUILD ON)
function(firn_batch target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  foreach(source IN LISTS ARGN)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME folder)
    math(EXPR count_${folder} "0${count_${folder}} + 1")
    math(EXPR batch "${count_${folder}} / 16")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder}_${batch})
  endforeach()
endfunction()

# Tests spend their time in the libraries, so they compile without optimisation, which is quicker.
add_executable(firn_tests)
set_target_properties(firn_tests PROPERTIES UNITY_BUILD_BATCH_SIZE 12)
target_compile_options(firn_tests PRIVATE -O0)
target_precompile_headers(firn_tests PRIVATE ${FIRN_COMMON_HEADERS} <gmock/gmock.h>)
target_link_libraries(firn_tests PRIVATE GTest::gmock GTest::gtest_main rapidcheck)

# firn_library(FOLDER dependency...)
function(firn_library folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  set(tests ${sources})
  set(test_pattern "(_test|/test_[a-z_]*)\\.cpp$")
  list(FILTER tests INCLUDE REGEX ${test_pattern})
  list(FILTER sources EXCLUDE REGEX "${test_pattern}|/(main|allocator)\\.cpp$")
  target_sources(firn_tests PRIVATE ${tests})
  if(NOT sources)
    return()
  endif()
  add_library(firn_${folder} STATIC ${sources})
  firn_batch(firn_${folder} ${sources})
  target_precompile_headers(firn_${folder} REUSE_FROM firn_pch)
  # Only linking is passed on: a library's compile flags would not match the shared header.
  list(TRANSFORM ARGN REPLACE "(.+)" "$<LINK_ONLY:\\1>")
  target_link_libraries(firn_${folder} INTERFACE ${ARGN})
  target_link_libraries(firn_all INTERFACE firn_${folder})
endfunction()
add_library(firn_all INTERFACE)
