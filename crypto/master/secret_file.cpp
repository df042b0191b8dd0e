// Files that hold a key, a passphrase, a token or a PIN.
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <system_error>

#include "crypto/master/master_key.hpp"

namespace trias::crypto {
namespace {

constexpr std::size_t largest_file = 4096;

// Not a stream, whose buffer would keep a copy. A pipe may give its bytes in several parts.
ssize_t read_all(int descriptor, Secret& room) {
  std::size_t size = 0;
  while (size < room.size()) {
    const ssize_t count = ::read(descriptor, room.data() + size, room.size() - size);
    if (count < 0) return count;
    if (count == 0) break;
    size += count;
  }
  return static_cast<ssize_t>(size);
}

}  // namespace

Secret read_secret_file(const std::filesystem::path& file, std::string_view what) {
  const auto fault = [&](std::string_view text) {
    return MasterKeyError(fmt::format("the {} file {} {}", what, file.native(), text));
  };
  // O_NONBLOCK only for the opening, which would otherwise wait for ever on a pipe that nobody writes.
  const int descriptor = ::open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  struct stat status{};
  Secret room(largest_file + 1);
  const bool opened =
      descriptor >= 0 && ::fstat(descriptor, &status) == 0 && ::fcntl(descriptor, F_SETFL, 0) == 0;
  const ssize_t size = opened ? read_all(descriptor, room) : -1;
  const int error = errno;
  if (descriptor >= 0) ::close(descriptor);
  if (size < 0 && error == ENOENT) throw fault("is missing");
  if (size < 0) throw fault("can't be read: " + std::generic_category().message(error));
  if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0) throw fault("is open to other users; give it mode 0600");
  const std::string_view text = room.view().substr(0, size);
  if (text.size() > largest_file) throw fault(fmt::format("is longer than {} bytes", largest_file));
  if (text.contains('\0') || text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    throw fault("is not UTF-8 text");
  }
  if (without_editor_marks(text).empty()) throw fault("is empty");
  return Secret(text);
}

std::string_view without_editor_marks(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  return text.substr(0, text.find_last_not_of("\r\n") + 1);
}

}  // namespace trias::crypto
