#include "proxy/cli/server_folder.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unicode/utf8.h>
#include <unistd.h>

#include <array>
#include <stdexcept>

namespace trias::proxy {
namespace {

namespace fs = std::filesystem;
using storage::checked;
using storage::Descriptor;

constexpr std::size_t max_file_bytes = 32 << 20;

std::vector<fs::path> missing_folders(const fs::path& path) {
  std::vector<fs::path> missing;
  for (fs::path folder = fs::absolute(path); !fs::exists(fs::symlink_status(folder));
       folder = folder.parent_path()) {
    missing.push_back(folder);
  }
  return missing;
}

}  // namespace

std::string read_file(const fs::path& file) {
  const Descriptor input(file, O_RDONLY);
  std::string text;
  std::array<char, 64 << 10> chunk{};
  while (const int count = checked(static_cast<int>(read(input.get(), chunk.data(), chunk.size())),
                                   "can't read " + file.string())) {
    text.append(chunk.data(), count);
    if (text.size() > max_file_bytes) {
      throw std::runtime_error(
          fmt::format("{} is larger than the limit of {} MiB", file.string(), max_file_bytes >> 20));
    }
  }
  return text;
}

// JSON carries only UTF-8, and the server couldn't say where the fault is.
std::string read_text(const fs::path& file) {
  std::string text = read_file(file);
  for (std::size_t position = 0, line = 1; position < text.size();) {
    UChar32 c = 0;
    U8_NEXT(text.data(), position, text.size(), c);
    if (c <= 0) throw std::runtime_error(fmt::format("{}:{}: this is not UTF-8 text", file.string(), line));
    if (c == '\n') ++line;
  }
  return text;
}

Settings ServerFolder::read_settings() const {
  if (!fs::exists(settings_file())) {
    throw std::runtime_error(
        fmt::format("there is no {}: `trias init DIR` makes a server's folder", settings_file().string()));
  }
  return Settings::parse(read_file(settings_file()), settings_file().string());
}

std::unique_ptr<Descriptor> ServerFolder::lock() const {
  auto folder = std::make_unique<Descriptor>(path, O_RDONLY | O_DIRECTORY);
  if (!folder->try_lock()) {
    throw std::runtime_error(
        fmt::format("{} is in use: another trias is already running on it", path.string()));
  }
  return folder;
}

NewFolder::NewFolder(ServerFolder folder) : folder_(std::move(folder)), made_(missing_folders(folder_.path)) {
  if (std::error_code error; !fs::create_directories(folder_.path, error) && error) {
    throw std::system_error(error, "can't make the folder " + folder_.path.string());
  }
  lock_ = folder_.lock();
  if (!fs::is_empty(folder_.path)) {
    throw std::runtime_error(
        fmt::format("{} is not empty: name a new or an empty folder", folder_.path.string()));
  }
  mode_before_ = fs::status(folder_.path).permissions();
  fs::permissions(folder_.path, fs::perms::owner_all);
}

NewFolder::~NewFolder() {
  if (kept_) return;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder_.path, ignored))
    fs::remove_all(entry.path(), ignored);
  fs::permissions(folder_.path, mode_before_, ignored);
  for (const fs::path& folder : made_) fs::remove(folder, ignored);
}

}  // namespace trias::proxy
