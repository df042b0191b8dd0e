trias_library(trias_audit trias_crypto fmt::fmt spdlog::spdlog Boost::json ICU::uc Threads::Threads zstd xxhash
              absl::flat_hash_map absl::strings absl::time)
trias_precompile(trias_audit)
