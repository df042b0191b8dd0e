file(GLOB_RECURSE sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit_tests ${sources})
# Optimising doctest's macros takes longer than the tests run.
target_compile_options(unit_tests PRIVATE -O0)
target_compile_definitions(unit_tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS
                                              TRIAS_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
foreach(folder proxy storage audit policy crypto)
  if(TARGET trias_${folder})
    target_link_libraries(unit_tests PRIVATE trias_${folder})
  endif()
endforeach()

add_executable(values_driver e2e/values/driver.cpp)
target_link_libraries(values_driver PRIVATE trias_policy)

add_executable(convert_driver drivers/convert.cpp)
target_compile_options(convert_driver PRIVATE -O0)
target_link_libraries(convert_driver PRIVATE trias_proxy)

add_executable(audit_driver drivers/audit.cpp)
target_link_libraries(audit_driver PRIVATE trias_proxy)

add_executable(extension_driver drivers/extension.cpp)
target_compile_options(extension_driver PRIVATE -O0)
target_link_libraries(extension_driver PRIVATE trias_proxy)

include(sanitizers.cmake)
