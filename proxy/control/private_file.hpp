#pragma once

#include <filesystem>
#include <string_view>

namespace trias::proxy {

// Writes a new file, mode 0600, and syncs it and its folder. Throws std::system_error, also if it exists.
void create_private_file(const std::filesystem::path& file, std::string_view contents);
// The same over a file that may exist, or the one that it links to. A crash leaves the old or the new, whole.
void replace_private_file(const std::filesystem::path& file, std::string_view contents);

}  // namespace trias::proxy
