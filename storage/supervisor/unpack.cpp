// Fills an engine's folder from a backup.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <system_error>

#include "storage/supervisor/postgres.hpp"

namespace trias::storage {

// tar runs as the engine's user, so the files are that user's, and it can write nowhere else of ours.
void EngineFolder::unpack(const Pieces& archive) const {
  const Owner owner = make_folders();
  std::array<int, 2> ends{};
  checked(pipe2(ends.data(), O_CLOEXEC), "can't make a pipe");
  std::optional<Descriptor> reading(ends[0]);
  std::optional<Descriptor> writing(ends[1]);
  const Descriptor data_folder(data(), O_RDONLY | O_DIRECTORY);
  const Descriptor log_file(log(), O_WRONLY | O_CREAT | O_APPEND);
  Process tar(Command{
      .arguments = {"/bin/tar", "--extract", "--file=-", "--ignore-zeros", "--directory=" + path_through(3)},
      .owner = owner,
      .descriptors = {reading->get(), log_file.get(), log_file.get(), data_folder.get()}});
  reading.reset();
  bool is_delivered = true;
  try {
    writing->write_all(archive);
  } catch (const std::system_error&) {
    is_delivered = false;  // tar has ended, and says why
  }
  writing.reset();
  tar.wait();
  if (!tar.succeeded() || !is_delivered) throw std::runtime_error(describe_end("tar", tar));
}

void EngineFolder::add_wal_segment(const std::string& name, const Pieces& bytes) const {
  struct stat folder{};
  checked(stat(data().c_str(), &folder), "can't examine " + data().string());
  const Descriptor file(data() / "pg_wal" / name, O_WRONLY | O_CREAT | O_EXCL);
  checked(fchown(file.get(), folder.st_uid, folder.st_gid), "can't hand over " + name);
  file.write_all(bytes);
}

}  // namespace trias::storage
