#include "proxy/control/private_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <system_error>

namespace trias::proxy {
namespace {

void write_and_sync(const std::filesystem::path& path, int flags, std::string_view contents) {
  const int descriptor = ::open(path.c_str(), flags | O_CLOEXEC, 0600);
  bool good = descriptor >= 0;
  while (good && !contents.empty()) {
    const ssize_t count = ::write(descriptor, contents.data(), contents.size());
    good = count >= 0;
    if (good) contents.remove_prefix(count);
  }
  good = good && ::fsync(descriptor) == 0;
  const int error = errno;
  if (descriptor >= 0) ::close(descriptor);
  // Half a file would make the next attempt fail too.
  if (!good && descriptor >= 0 && (flags & O_CREAT) != 0) ::unlink(path.c_str());
  if (!good) throw std::system_error(error, std::generic_category(), "cannot create " + path.string());
}

}  // namespace

void create_private_file(const std::filesystem::path& file, std::string_view contents) {
  write_and_sync(file, O_WRONLY | O_CREAT | O_EXCL, contents);
  write_and_sync(std::filesystem::absolute(file).parent_path(), O_RDONLY | O_DIRECTORY, {});
}

void replace_private_file(const std::filesystem::path& file, std::string_view contents) {
  const std::filesystem::path target = std::filesystem::weakly_canonical(std::filesystem::absolute(file));
  const std::filesystem::path draft = target.string() + ".trias-draft";
  std::filesystem::remove(draft);
  write_and_sync(draft, O_WRONLY | O_CREAT | O_EXCL, contents);
  std::filesystem::rename(draft, target);
  write_and_sync(target.parent_path(), O_RDONLY | O_DIRECTORY, {});
}

}  // namespace trias::proxy
