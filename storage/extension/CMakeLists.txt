find_path(POSTGRES_SERVER_HEADERS fmgr.h PATHS /usr/include/postgresql/15/server NO_DEFAULT_PATH REQUIRED)

# A library that PostgreSQL loads. Two versions of it may meet in one process, so it exports only what
# PostgreSQL looks up, and binds its own symbols to itself. Its host's libstdc++ may be older than ours.
function(trias_postgres_library folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_library(trias_${folder} MODULE ${sources} ${ARGN})
  target_include_directories(trias_${folder} SYSTEM PRIVATE ${POSTGRES_SERVER_HEADERS})
  target_compile_options(trias_${folder} PRIVATE -fno-strict-aliasing -fwrapv -fvisibility=hidden)
  target_link_options(trias_${folder} PRIVATE -s -static-libstdc++ LINKER:-Bsymbolic LINKER:--exclude-libs,ALL)
endfunction()

trias_postgres_library(module key_bundle.cpp)
target_link_libraries(trias_module PRIVATE trias_crypto)
trias_postgres_library(guards)

# What the proxy needs to install those libraries and to send it keys.
trias_embed(storage/extension/types.sql storage/extension/operators.sql storage/extension/functions.sql)
add_library(trias_extension STATIC image.cpp key_bundle.cpp)
target_link_libraries(trias_extension PUBLIC trias_crypto)
add_dependencies(trias_extension trias_module trias_guards)
set(module ${CMAKE_CURRENT_BINARY_DIR}/libtrias_module.so)
set(guards ${CMAKE_CURRENT_BINARY_DIR}/libtrias_guards.so)
set_source_files_properties(image.cpp PROPERTIES OBJECT_DEPENDS "${module};${guards}"
                            COMPILE_DEFINITIONS "TRIAS_MODULE=\"${module}\";TRIAS_GUARDS=\"${guards}\"")
