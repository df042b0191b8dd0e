find_package(Boost 1.81 REQUIRED COMPONENTS url)
target_link_libraries(trias_proxy PUBLIC Boost::url)
trias_embed(configs/examples/staff.sql configs/examples/staff.yaml)

add_executable(trias cli/main.cpp)
target_compile_definitions(trias PRIVATE TRIAS_VERSION="${PROJECT_VERSION}")
# main.cpp only reads options, and optimising CLI11 would double its build time.
target_compile_options(trias PRIVATE -O0)
target_link_libraries(trias PRIVATE trias_proxy)
