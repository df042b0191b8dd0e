trias_library(trias_storage fmt::fmt Threads::Threads)
