file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} *.sql)
trias_embed(${scripts})
find_library(PG_COMMON pgcommon PATHS /usr/lib/postgresql/15/lib NO_DEFAULT_PATH REQUIRED)
trias_library(trias_policy trias_crypto fmt::fmt Boost::json yaml-cpp ICU::uc libpg_query.a protobuf-c xxhash
              ${PG_COMMON} absl::strings absl::time)
trias_precompile(trias_policy)
