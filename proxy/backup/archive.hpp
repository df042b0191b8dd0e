// A backup's file: named entries in one sealed stream, written and read a frame at a time. docs/backup.md
// gives the format.
#pragma once

#include <functional>
#include <istream>
#include <optional>
#include <string>
#include <string_view>

#include "crypto/stream.hpp"

namespace trias::proxy {

inline constexpr std::string_view archive_magic = "trias-backup ";

// The entries that aren't files of the server's folder.
inline constexpr std::string_view about_entry = "backup.json";
inline constexpr std::string_view engine_entry = "engine.tar";
inline constexpr std::string_view wal_prefix = "wal/";

class ArchiveWriter {
 public:
  using Sink = std::function<void(std::string_view bytes)>;

  ArchiveWriter(const crypto::StreamKeys& keys, Sink sink);

  void begin(std::string_view name);
  void add(std::string_view bytes);
  void end();
  // All three in turn.
  void put(std::string_view name, std::string_view bytes);
  // Without this the archive reads as cut short.
  void finish();

 private:
  void write_piece(std::string_view bytes);
  void write(std::string_view bytes);

  crypto::StreamSealer sealer_;
  Sink sink_;
  std::string frame_;
};

// Returns nothing that isn't authenticated. Failures throw std::runtime_error, starting with `file`.
class ArchiveReader {
 public:
  // Throws unless the input starts as a backup of a known format. Only then does it ask for the key.
  ArchiveReader(std::istream& input, std::string file, const std::function<crypto::Secret()>& recovery_key);

  // Nothing once the whole archive has been read, and found sound. The entry before must have been read out.
  std::optional<std::string> next_entry();
  // Empty at the entry's end.
  std::string next_piece();

 private:
  crypto::StreamOpener read_header(const std::function<crypto::Secret()>& recovery_key);
  std::string read_input(std::size_t count);
  void read_frame();
  std::string take(std::size_t count);
  [[noreturn]] void reject(std::string_view fault) const;

  std::istream& input_;
  const std::string file_;
  std::uint64_t offset_ = 0;
  crypto::StreamOpener opener_;
  crypto::StreamOpener::Frame frame_;
  std::size_t used_ = 0;
};

}  // namespace trias::proxy
