trias_library(trias_crypto OpenSSL::Crypto sodium)
