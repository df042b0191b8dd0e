# Also meant for a PostgreSQL extension, so it leaves out the master keys and the libraries that they need.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(trias_crypto STATIC ${sources})
target_link_libraries(trias_crypto PUBLIC OpenSSL::Crypto sodium gcrypt)
set_target_properties(trias_crypto PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_options(trias_crypto PRIVATE -fno-semantic-interposition)

find_path(P11_KIT_HEADERS p11-kit/pkcs11.h PATH_SUFFIXES p11-kit-1 REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS master/*.cpp)
add_library(trias_master_keys STATIC ${sources})
target_include_directories(trias_master_keys SYSTEM PRIVATE ${P11_KIT_HEADERS})
target_link_libraries(trias_master_keys PUBLIC trias_crypto curl Boost::json fmt::fmt ${CMAKE_DL_LIBS})
