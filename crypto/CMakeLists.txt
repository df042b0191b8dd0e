# Also meant for a PostgreSQL extension, so it leaves out the master keys and the libraries that they need.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(trias_crypto STATIC ${sources})
target_link_libraries(trias_crypto PUBLIC OpenSSL::Crypto sodium gcrypt)
set_target_properties(trias_crypto PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_options(trias_crypto PRIVATE -fno-semantic-interposition)
