#include "storage/supervisor/descriptor.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace trias::storage {

int checked(int result, const std::string& what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return result;
}

Descriptor::Descriptor(const std::filesystem::path& path, int flags, mode_t mode)
    : number_(checked(open(path.c_str(), flags | O_CLOEXEC, mode), "can't open " + path.string())) {}

Descriptor Descriptor::in_memory(std::string_view text) {
  const int number = checked(memfd_create("trias", MFD_CLOEXEC), "can't make a file in memory");
  Descriptor(path_through(number), O_WRONLY).write(text);
  return Descriptor(number);
}

Descriptor::~Descriptor() { close(number_); }

void Descriptor::write(std::string_view text) const {
  while (!text.empty()) {
    text.remove_prefix(checked(static_cast<int>(::write(number_, text.data(), text.size())), "can't write"));
  }
}

void Descriptor::write_all(const Pieces& next) const {
  for (std::string piece; !(piece = next()).empty();) write(piece);
}

bool Descriptor::try_lock() const {
  const int result = flock(number_, LOCK_EX | LOCK_NB);
  if (result < 0 && errno == EWOULDBLOCK) return false;
  checked(result, "can't take a lock");
  return true;
}

std::string path_through(int descriptor) { return "/proc/self/fd/" + std::to_string(descriptor); }

}  // namespace trias::storage
