file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} *.sql)
trias_embed(${scripts})
trias_library(trias_policy trias_crypto fmt::fmt Boost::json yaml-cpp ICU::uc libpg_query.a protobuf-c xxhash)
