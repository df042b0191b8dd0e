file(GLOB scripts CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} */*.sql)
trias_embed(${scripts})
trias_library(trias_proxy trias_policy trias_audit trias_master_keys $<TARGET_NAME_IF_EXISTS:trias_storage> OpenSSL::SSL
              PostgreSQL::PostgreSQL SQLiteCpp sqlite3 spdlog::spdlog Boost::json yaml-cpp curl ldap lber Threads::Threads)
# Asio's own code is compiled once, in wire/asio.cpp. Its cache of freed blocks holds two by default; nested
# coroutines need more, or each call would allocate a frame.
target_compile_definitions(trias_proxy PUBLIC BOOST_ASIO_SEPARATE_COMPILATION
                                              BOOST_ASIO_RECYCLING_ALLOCATOR_CACHE_SIZE=16)
# When GCC inlines only one of a coroutine frame's `new` and `delete`, it takes them for a mismatch.
target_compile_options(trias_proxy PUBLIC $<$<CONFIG:Release>:-Wno-mismatched-new-delete>)
trias_precompile(trias_proxy <boost/asio/co_spawn.hpp> <boost/asio/io_context.hpp> <boost/asio/ip/tcp.hpp>
                 <boost/asio/steady_timer.hpp> <boost/asio/use_awaitable.hpp> <boost/json/value.hpp> <spdlog/spdlog.h>)
set_source_files_properties(wire/asio.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
include(cli/program.cmake OPTIONAL)
