# The builds of `make fuzz` and `make tsan`.

# Compiles each folder of the target as one unit, which takes a fraction of the time.
function(trias_join_folders name)
  get_target_property(sources ${name} SOURCES)
  foreach(source ${sources})
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(MAKE_C_IDENTIFIER "${folder}" group)
    set_source_files_properties(${source} TARGET_DIRECTORY ${name} PROPERTIES UNITY_GROUP "${group}")
  endforeach()
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  target_compile_options(${name} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endfunction()

add_subdirectory(fuzz)

if(TRIAS_THREAD_SANITIZER)
  # PostgreSQL can't load instrumented code, so the extension gets its own copy of the library.
  add_library(trias_plain_crypto STATIC $<TARGET_PROPERTY:trias_crypto,SOURCES>)
  target_link_libraries(trias_plain_crypto PUBLIC $<TARGET_PROPERTY:trias_crypto,LINK_LIBRARIES>)
  set_target_properties(trias_plain_crypto PROPERTIES POSITION_INDEPENDENT_CODE ON)
  set_target_properties(trias_module PROPERTIES LINK_LIBRARIES trias_plain_crypto)

  # Everything else links trias_crypto. GCC warns of the fences in Asio, which the sanitizer doesn't model.
  target_compile_options(trias_crypto PUBLIC -fsanitize=thread -g1 -Wno-tsan)
  target_link_options(trias_crypto PUBLIC -fsanitize=thread)
  foreach(name trias_policy trias_audit trias_storage trias_master_keys trias_proxy unit_tests)
    trias_join_folders(${name})
  endforeach()
  set_source_files_properties(${PROJECT_SOURCE_DIR}/proxy/wire/asio.cpp TARGET_DIRECTORY trias_proxy
                              PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endif()
