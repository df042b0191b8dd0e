// The log's files. Failures throw WriteError.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>

namespace trias::audit {

inline constexpr int format_version = 1;
inline constexpr std::uint64_t segment_bytes = 64 << 20;

// An open file or folder.
class File {
 public:
  File(std::filesystem::path path, int flags);
  ~File();
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  // All of the bytes, or none.
  void append(std::string_view bytes);
  // May run beside append(). Fails if the file has been deleted, since what it holds is then lost.
  void sync() const;
  // Keeps other writers away until the file is closed.
  void lock() const;
  std::uint64_t size() const { return size_; }

 private:
  [[noreturn]] void fail(std::string_view action, int error) const;

  std::filesystem::path path_;
  int descriptor_;
  std::uint64_t size_ = 0;
};

struct Segment {
  std::uint64_t number = 0;    // from 1
  std::shared_ptr<File> file;  // null if nothing more may be appended
};

struct LogEnd {
  Segment segment;
  std::uint64_t next_sequence = 1;
};

Segment create_segment(const std::filesystem::path& folder, std::uint64_t number,
                       std::uint64_t first_sequence);

// Opens the last segment, after cutting off any line that a crash left unfinished.
LogEnd find_end(const std::filesystem::path& folder);

}  // namespace trias::audit
