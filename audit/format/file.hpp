// All of the log's access to files. Failures throw WriteError.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "audit/log.hpp"

namespace trias::audit {

// An open file or folder. Its methods may run at the same time.
class File {
 public:
  File(std::filesystem::path path, int flags);
  ~File();
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  // Replaces `bytes`, with fewer than `count` only at the end of the file.
  void read(std::uint64_t offset, std::size_t count, std::string& bytes) const;
  void write(std::uint64_t offset, std::string_view bytes) const;
  void sync() const;
  // Also gives back the room that was set aside.
  void truncate(std::uint64_t size) const;
  // Takes room on the disk for later writes, without making the file longer.
  void set_aside(std::uint64_t offset, std::uint64_t count) const;
  // Keeps other writers away until the file is closed.
  void lock() const;
  // Replaces any file of that name, durably.
  void rename(const std::filesystem::path& path);

  std::uint64_t size() const;
  bool is_deleted() const;
  bool is_disk_full() const;
  // Differs after any change to the file.
  std::string identity() const;

  [[noreturn]] void fail(std::string_view action, int error) const;

 private:
  std::filesystem::path path_;
  int descriptor_;
};

void sync_folder(const std::filesystem::path& folder);

// A name to write under until the file is whole. Whatever still has that name is removed at the end.
class Draft {
 public:
  explicit Draft(const std::filesystem::path& target);
  ~Draft();
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  std::shared_ptr<File> file;

 private:
  std::filesystem::path path_;
};

inline constexpr std::string_view draft_extension = ".draft";

}  // namespace trias::audit
