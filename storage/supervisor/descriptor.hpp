#pragma once

#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace trias::storage {

// Throws std::system_error, as "WHAT: cause", if a system call's result is negative.
int checked(int result, const std::string& what);

// Gives the next part of some bytes, and nothing at their end.
using Pieces = std::function<std::string()>;

// An open file or folder that other programs don't inherit.
class Descriptor {
 public:
  Descriptor(const std::filesystem::path& path, int flags, mode_t mode = 0600);
  // Takes over one that is open.
  explicit Descriptor(int number) : number_(number) {}
  // A file with no name that holds `text`, to be read from its start.
  static Descriptor in_memory(std::string_view text);
  ~Descriptor();
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  int get() const { return number_; }
  void write(std::string_view text) const;
  void write_all(const Pieces& next) const;
  // The lock lasts until every copy of the descriptor, in any process, is closed. So it is never stale.
  bool try_lock() const;

 private:
  int number_;
};

// A short path to an open file or folder that needs no right to search the folders above it.
std::string path_through(int descriptor);

}  // namespace trias::storage
