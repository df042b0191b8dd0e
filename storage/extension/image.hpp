// The extension, as the trias binary carries it.
#pragma once

#include <string>
#include <string_view>

namespace trias::extension {

constexpr int postgres_major_version = 15;

// The bytes of the shared library.
std::string_view library_image();
// The bytes of the library that keeps hidden rows out of the engine's estimates, counters and list of locks.
std::string_view guards_image();
// Creates the SQL objects. In it, `:library` stands for the library's path, as a literal.
std::string install_script();

}  // namespace trias::extension
