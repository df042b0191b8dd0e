#include "audit/segment.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <boost/json/parse.hpp>
#include <charconv>
#include <fstream>
#include <set>
#include <system_error>

#include "audit/log.hpp"

namespace trias::audit {
namespace {

namespace fs = std::filesystem;

fs::path segment_path(const fs::path& folder, std::uint64_t number) {
  return folder / fmt::format("{:08}.log", number);
}

std::uint64_t leading_number(std::string_view text) {
  std::uint64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

std::set<std::uint64_t, std::greater<>> segments_newest_first(const fs::path& folder) {
  std::set<std::uint64_t, std::greater<>> numbers;
  for (const auto& entry : fs::directory_iterator(folder)) {
    const std::uint64_t number = leading_number(entry.path().filename().native());
    if (entry.path() == segment_path(folder, number)) numbers.insert(number);
  }
  return numbers;
}

std::uint64_t first_sequence_in(const std::string& header_line, const fs::path& path) {
  std::int64_t version = 0;
  try {
    const auto header = boost::json::parse(header_line);
    version = header.at("version").as_int64();
    if (version == format_version) return header.at("first_seq").to_number<std::uint64_t>();
  } catch (const std::exception&) {
    throw WriteError(fmt::format("{} does not start with an audit log's header", path.native()));
  }
  throw WriteError(
      fmt::format("{} has format {}; this Trias knows format {}", path.native(), version, format_version));
}

struct Contents {
  std::uint64_t whole_line_bytes = 0;
  std::uint64_t next_sequence = 0;
  std::string unfinished_line;
};

Contents scan(const fs::path& path) {
  constexpr std::string_view prefix = R"({"seq":)";
  Contents contents;
  std::ifstream file(path, std::ios::binary);
  std::string line;
  for (; std::getline(file, line) && !file.eof(); contents.whole_line_bytes += line.size() + 1) {
    if (contents.whole_line_bytes == 0) {
      contents.next_sequence = first_sequence_in(line, path);
    } else if (line.starts_with(prefix)) {
      const std::uint64_t sequence = leading_number(std::string_view(line).substr(prefix.size()));
      contents.next_sequence = std::max(contents.next_sequence, sequence + 1);
    }
  }
  if (!file.eof()) throw WriteError(fmt::format("cannot read the audit log {}", path.native()));
  contents.unfinished_line = std::move(line);
  return contents;
}

bool lacks_only_its_newline(std::string_view line) {
  boost::json::error_code error;
  return boost::json::parse(line, error).is_object();
}

// A crash leaves the start of a line, or zeros. Lines that follow one another without newlines are no crash's
// work, and must not be cut off.
void mend_last_line(const fs::path& path, Contents& contents) {
  const std::string_view line = contents.unfinished_line;
  if (lacks_only_its_newline(line)) {
    File(path, O_WRONLY).append("\n");
    contents = scan(path);
  } else if (line.find('\r') != std::string_view::npos) {
    throw WriteError(fmt::format("{} was altered: its lines do not end in a newline", path.native()));
  } else {
    fs::resize_file(path, contents.whole_line_bytes);
  }
}

}  // namespace

File::File(fs::path path, int flags)
    : path_(std::move(path)), descriptor_(::open(path_.c_str(), flags | O_CLOEXEC, 0600)) {
  if (descriptor_ < 0) fail("open", errno);
  if ((flags & O_DIRECTORY) == 0) size_ = ::lseek(descriptor_, 0, SEEK_END);
}

File::~File() { ::close(descriptor_); }

void File::append(std::string_view bytes) {
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t count =
        ::pwrite(descriptor_, bytes.data() + done, bytes.size() - done, static_cast<off_t>(size_ + done));
    if (count >= 0) {
      done += count;
    } else if (const int error = errno; error != EINTR) {
      if (done > 0 && ::ftruncate(descriptor_, static_cast<off_t>(size_)) != 0) fail("truncate", errno);
      fail("write", error);
    }
  }
  size_ += bytes.size();
}

void File::sync() const {
  if (::fdatasync(descriptor_) != 0) fail("sync", errno);
  struct stat status {};
  if (::fstat(descriptor_, &status) == 0 && status.st_nlink == 0) fail("sync", ENOENT);
}

void File::lock() const {
  if (::flock(descriptor_, LOCK_EX | LOCK_NB) == 0) return;
  if (errno != EWOULDBLOCK) fail("lock", errno);
  throw WriteError(fmt::format("the audit log {} is in use by another process", path_.native()));
}

void File::fail(std::string_view action, int error) const {
  throw WriteError(fmt::format("cannot {} the audit log {}: {}", action, path_.native(),
                               std::generic_category().message(error)));
}

Segment create_segment(const fs::path& folder, std::uint64_t number, std::uint64_t first_sequence) {
  const fs::path path = segment_path(folder, number);
  auto file = std::make_shared<File>(path, O_WRONLY | O_CREAT | O_EXCL);
  try {
    file->append(fmt::format(R"({{"format":"trias-audit","version":{},"first_seq":{}}})"
                             "\n",
                             format_version, first_sequence));
  } catch (const WriteError&) {
    ::unlink(path.c_str());
    throw;
  }
  return {number, std::move(file)};
}

LogEnd find_end(const fs::path& folder) {
  for (const std::uint64_t number : segments_newest_first(folder)) {
    const fs::path path = segment_path(folder, number);
    Contents contents = scan(path);
    if (!contents.unfinished_line.empty()) mend_last_line(path, contents);
    if (contents.whole_line_bytes > 0) {
      return {{number, std::make_shared<File>(path, O_WRONLY)}, contents.next_sequence};
    }
    fs::remove(path);  // the crash came before its header was whole
  }
  return {create_segment(folder, 1, 1), 1};
}

}  // namespace trias::audit
