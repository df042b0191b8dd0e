file(GLOB targets CONFIGURE_DEPENDS *.cpp)

# The ordinary build links the targets into the unit tests, which run their seeds.
if(NOT TRIAS_FUZZ)
  target_sources(unit_tests PRIVATE ${targets})
  return()
endif()

# Only what the targets reach is built, since instrumented code compiles slowly.
set(root ${PROJECT_SOURCE_DIR})
file(GLOB parsers CONFIGURE_DEPENDS ${root}/policy/model/*.cpp ${root}/policy/sql/*.cpp ${root}/policy/values/*.cpp
     ${root}/crypto/*.cpp)
file(GLOB_RECURSE audit CONFIGURE_DEPENDS ${root}/audit/*.cpp)
list(APPEND parsers ${audit} ${root}/proxy/wire/message.cpp ${root}/proxy/wire/saslprep.cpp
     ${root}/proxy/wire/scram.cpp ${root}/proxy/wire/startup.cpp)
add_executable(fuzz ${targets} ${parsers})
trias_join_folders(fuzz)
# It chooses OpenSSL's interface before any of its headers is read.
set_source_files_properties(${root}/crypto/signature.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
foreach(library trias_policy trias_audit trias_crypto)
  get_target_property(needs ${library} LINK_LIBRARIES)
  list(FILTER needs EXCLUDE REGEX "^trias_")
  target_link_libraries(fuzz PRIVATE ${needs})
endforeach()
set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
target_compile_options(fuzz PRIVATE ${sanitizers} -O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS)
target_link_options(fuzz PRIVATE ${sanitizers})
