// `trias backup`
#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <fstream>

#include "crypto/primitives.hpp"
#include "proxy/backup/archive.hpp"
#include "proxy/cli/operation_commands.hpp"

namespace trias::proxy {
namespace {

namespace fs = std::filesystem;

void check_may_replace(const fs::path& file) {
  if (!fs::exists(file)) return;
  if (!fs::is_regular_file(file)) throw std::runtime_error(file.string() + " is not a file: name a file");
  std::string start(archive_magic.size(), '\0');
  std::ifstream(file).read(start.data(), static_cast<std::streamsize>(start.size()));
  if (start != archive_magic && !fs::is_empty(file))
    throw std::runtime_error(file.string() + " exists, and is not an earlier backup: name another file");
}

// Takes the file's name only once it is whole and on disk. One that a killed command left is written over.
class PartialFile {
 public:
  explicit PartialFile(const fs::path& file)
      : target_(fs::weakly_canonical(fs::absolute(file))),
        path_(target_.string() + ".partial"),
        file_(path_, O_WRONLY | O_CREAT | O_NOFOLLOW) {
    if (!file_.try_lock()) throw std::runtime_error("another command is writing " + path_.string());
    storage::checked(ftruncate(file_.get(), 0), "can't write " + path_.string());
  }
  PartialFile(const PartialFile&) = delete;
  PartialFile& operator=(const PartialFile&) = delete;
  ~PartialFile() {
    if (!is_kept_) unlink(path_.c_str());
  }

  void write(std::string_view bytes) {
    try {
      file_.write(bytes);
    } catch (const std::system_error& error) {
      throw std::system_error(error.code(), "can't write " + path_.string());
    }
    size_ += bytes.size();
  }

  std::uint64_t size() const { return size_; }

  void keep() {
    storage::checked(fsync(file_.get()), "can't write " + path_.string());
    fs::rename(path_, target_);
    is_kept_ = true;
    const storage::Descriptor folder(target_.parent_path(), O_RDONLY | O_DIRECTORY);
    storage::checked(fsync(folder.get()), "can't write " + target_.string());
  }

 private:
  const fs::path target_;
  const fs::path path_;
  const storage::Descriptor file_;
  std::uint64_t size_ = 0;
  bool is_kept_ = false;
};

void write_lines(std::string_view lines, PartialFile& file) {
  constexpr std::string_view start = R"({"bytes":")";
  for (; !lines.empty(); lines.remove_prefix(lines.find('\n') + 1)) {
    const std::string_view rest = lines.substr(lines.starts_with(start) ? start.size() : 0);
    const auto bytes = crypto::from_base64(rest.substr(0, rest.find('"')));
    if (!bytes) throw std::runtime_error("the server's answer is not a backup");
    file.write(*bytes);
  }
}

}  // namespace

void backup(const LoginOptions& login, const fs::path& file, bool without_data) {
  check_may_replace(file);
  const AdminClient client = log_in(login);
  PartialFile partial(file);
  const boost::json::object answer =
      client.post("/v1/backup", {{"without_data", without_data}},
                  [&](std::string_view lines) { write_lines(lines, partial); });
  if (answer.at("size") != partial.size()) throw std::runtime_error("the backup didn't arrive whole");
  partial.keep();
  print(fmt::format("Wrote {} ({:.1f} MB). Only the recovery key opens it.\n{}", visible(file.string()),
                    partial.size() / 1e6,
                    without_data ? "It holds no table data: back the upstream up as well.\n" : ""));
  print(describe_sentences("It lacks the rows of these unlogged tables", answer.at("unlogged")));
}

}  // namespace trias::proxy
