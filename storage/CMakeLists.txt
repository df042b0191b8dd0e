add_subdirectory(extension)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/storage/extension/")
add_library(trias_storage STATIC ${sources})
target_link_libraries(trias_storage PUBLIC trias_extension fmt::fmt Threads::Threads)
