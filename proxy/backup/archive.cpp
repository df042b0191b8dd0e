#include "proxy/backup/archive.hpp"

#include <fmt/format.h>

#include <boost/endian/buffers.hpp>
#include <cstring>
#include <stdexcept>

#include "proxy/backup/recovery_key.hpp"

namespace trias::proxy {
namespace {

using Length = boost::endian::big_uint32_buf_t;

constexpr std::string_view preamble = "trias-backup 1\n";
// Frames are all of one size and nothing is compressed, so the file's holder learns only its length. With
// compression he could test guesses at hidden rows, by storing them and watching the size.
constexpr std::size_t frame_bytes = 64 << 10;
constexpr std::size_t max_piece_bytes = 1 << 20;

}  // namespace

ArchiveWriter::ArchiveWriter(const crypto::StreamKeys& keys, Sink sink)
    : sealer_(keys, preamble), sink_(std::move(sink)) {
  sink_(std::string(preamble) + sealer_.header());
}

void ArchiveWriter::begin(std::string_view name) { write_piece(name); }

void ArchiveWriter::add(std::string_view bytes) {
  for (std::size_t done = 0; done < bytes.size(); done += max_piece_bytes)
    write_piece(bytes.substr(done, max_piece_bytes));
}

void ArchiveWriter::end() { write_piece({}); }

void ArchiveWriter::put(std::string_view name, std::string_view bytes) {
  begin(name);
  add(bytes);
  end();
}

void ArchiveWriter::finish() {
  write_piece({});  // in the place of a name
  frame_.resize(frame_bytes);
  sink_(sealer_.seal(frame_, true));
}

void ArchiveWriter::write_piece(std::string_view bytes) {
  const Length length(bytes.size());
  write({reinterpret_cast<const char*>(length.data()), sizeof length});
  write(bytes);
}

void ArchiveWriter::write(std::string_view bytes) {
  while (!bytes.empty()) {
    if (frame_.size() == frame_bytes) {
      sink_(sealer_.seal(frame_, false));
      frame_.clear();
    }
    const std::string_view part = bytes.substr(0, frame_bytes - frame_.size());
    frame_ += part;
    bytes.remove_prefix(part.size());
  }
}

ArchiveReader::ArchiveReader(std::istream& input, std::string file,
                             const std::function<crypto::Secret()>& recovery_key)
    : input_(input), file_(std::move(file)), opener_(read_header(recovery_key)) {}

crypto::StreamOpener ArchiveReader::read_header(const std::function<crypto::Secret()>& recovery_key) {
  const std::string start = read_input(preamble.size());
  if (!start.starts_with(archive_magic)) reject("is not a Trias backup");
  const std::string header = read_input(crypto::stream_header_bytes);
  if (header.size() < crypto::stream_header_bytes) reject("is cut short");
  if (start != preamble) reject("is not of format 1, the only one that this Trias reads");
  auto opener = crypto::StreamOpener::start(seed_of(recovery_key().view()).view(), preamble, header);
  if (!opener) reject("doesn't open with this recovery key: the key is another, or the file is damaged");
  return std::move(*opener);
}

std::optional<std::string> ArchiveReader::next_entry() {
  if (std::string name = next_piece(); !name.empty()) return name;
  if (!frame_.is_last) reject("has an entry with no name");
  if (!read_input(1).empty()) reject("is damaged: something follows its end");
  return std::nullopt;
}

std::string ArchiveReader::next_piece() {
  Length length{};
  std::memcpy(length.data(), take(sizeof length).data(), sizeof length);
  if (length.value() > max_piece_bytes) reject("has a piece that is too long");
  return take(length.value());
}

std::string ArchiveReader::read_input(std::size_t count) {
  std::string bytes(count, '\0');
  input_.read(bytes.data(), static_cast<std::streamsize>(count));
  if (input_.bad()) reject("can't be read: " + std::generic_category().message(errno));
  bytes.resize(input_.gcount());
  offset_ += bytes.size();
  return bytes;
}

std::string ArchiveReader::take(std::size_t count) {
  std::string bytes;
  while (bytes.size() < count) {
    if (used_ == frame_.bytes.size()) read_frame();
    const std::size_t size = std::min(count - bytes.size(), frame_.bytes.size() - used_);
    bytes.append(frame_.bytes, used_, size);
    used_ += size;
  }
  return bytes;
}

void ArchiveReader::read_frame() {
  const std::uint64_t start = offset_;
  const std::string sealed = read_input(frame_bytes + crypto::frame_overhead);
  if (frame_.is_last || sealed.size() < frame_bytes + crypto::frame_overhead) reject("is cut short");
  auto frame = opener_.open(sealed);
  if (!frame) reject(fmt::format("is damaged, between bytes {} and {}", start, offset_));
  frame_ = std::move(*frame);
  used_ = 0;
}

void ArchiveReader::reject(std::string_view fault) const {
  throw std::runtime_error(fmt::format("{} {}", file_, fault));
}

}  // namespace trias::proxy
