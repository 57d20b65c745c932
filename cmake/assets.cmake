# The console and the OpenAPI document, as a library behind src/api/assets.h.
set(web ${PROJECT_SOURCE_DIR}/web)
set(tools ${PROJECT_SOURCE_DIR}/tools)
set(openapi ${PROJECT_SOURCE_DIR}/docs/openapi.yaml)
set(console ${CMAKE_BINARY_DIR}/console)
file(GLOB_RECURSE web_sources CONFIGURE_DEPENDS ${web}/src/* ${web}/public/*)
add_custom_command(OUTPUT ${console}/index.html
  COMMAND python3 ${tools}/build_web.py ${console}
  DEPENDS ${web_sources} ${web}/index.html ${web}/package-lock.json ${web}/vite.config.ts
  COMMENT "Building the console")
add_custom_command(OUTPUT ${CMAKE_BINARY_DIR}/assets.cpp
  COMMAND python3 ${tools}/embed.py ${CMAKE_BINARY_DIR}/assets.cpp ui=${console} openapi.yaml=${openapi}
  DEPENDS ${tools}/embed.py ${console}/index.html ${openapi})
add_library(firn_assets STATIC ${CMAKE_BINARY_DIR}/assets.cpp)
set_target_properties(firn_assets PROPERTIES UNITY_BUILD OFF)
