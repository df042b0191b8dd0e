find_package(Boost 1.81 CONFIG REQUIRED COMPONENTS url)
target_link_libraries(trias_proxy PUBLIC Boost::url systemd)
trias_embed(configs/examples/staff.sql configs/examples/staff.yaml configs/package/trias.1.in
            configs/package/completion.bash.in)

add_executable(trias cli/main.cpp)
target_compile_definitions(trias PRIVATE TRIAS_VERSION="${PROJECT_VERSION}")
# main.cpp must be optimised too: the linker takes its copies of std::string's methods for the whole program.
target_link_libraries(trias PRIVATE trias_proxy)
include(${PROJECT_SOURCE_DIR}/configs/package/package.cmake)
