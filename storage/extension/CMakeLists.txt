find_path(POSTGRES_SERVER_HEADERS fmgr.h PATHS /usr/include/postgresql/15/server NO_DEFAULT_PATH REQUIRED)

# The library that PostgreSQL loads. Two versions of it may meet in one process, so it exports only what
# PostgreSQL looks up, and binds its own symbols to itself.
file(GLOB sources CONFIGURE_DEPENDS module/*.cpp)
add_library(trias_module MODULE ${sources} key_bundle.cpp)
target_include_directories(trias_module SYSTEM PRIVATE ${POSTGRES_SERVER_HEADERS})
target_compile_options(trias_module PRIVATE -fno-strict-aliasing -fwrapv -fvisibility=hidden)
target_link_libraries(trias_module PRIVATE trias_crypto)
target_link_options(trias_module PRIVATE -s LINKER:-Bsymbolic LINKER:--exclude-libs,ALL)

# What the proxy needs to install that library and to send it keys.
trias_embed(storage/extension/types.sql storage/extension/operators.sql storage/extension/functions.sql)
add_library(trias_extension STATIC image.cpp key_bundle.cpp)
target_link_libraries(trias_extension PUBLIC trias_crypto)
add_dependencies(trias_extension trias_module)
set(module ${CMAKE_CURRENT_BINARY_DIR}/libtrias_module.so)
set_source_files_properties(image.cpp PROPERTIES OBJECT_DEPENDS ${module}
                                                 COMPILE_DEFINITIONS TRIAS_MODULE="${module}")
