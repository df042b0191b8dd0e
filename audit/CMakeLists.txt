trias_library(trias_audit trias_crypto fmt::fmt Boost::json ICU::uc Threads::Threads)
