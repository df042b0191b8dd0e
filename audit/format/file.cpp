#include "audit/format/file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <atomic>
#include <system_error>

namespace trias::audit {
namespace {

namespace fs = std::filesystem;

struct stat status_of(const File& file, int descriptor) {
  struct stat status{};
  if (::fstat(descriptor, &status) != 0) file.fail("examine", errno);
  return status;
}

std::atomic<std::uint64_t> draft_count;

}  // namespace

File::File(fs::path path, int flags)
    : path_(std::move(path)), descriptor_(::open(path_.c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0600)) {
  if (descriptor_ < 0) fail("open", errno);
}

File::~File() { ::close(descriptor_); }

void File::read(std::uint64_t offset, std::size_t count, std::string& bytes) const {
  bytes.resize(count);
  std::size_t done = 0;
  while (done < count) {
    const ssize_t got =
        ::pread(descriptor_, bytes.data() + done, count - done, static_cast<off_t>(offset + done));
    if (got == 0) break;
    if (got < 0 && errno != EINTR) fail("read", errno);
    if (got > 0) done += got;
  }
  bytes.resize(done);
}

void File::write(std::uint64_t offset, std::string_view bytes) const {
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t count =
        ::pwrite(descriptor_, bytes.data() + done, bytes.size() - done, static_cast<off_t>(offset + done));
    if (count < 0 && errno != EINTR) fail("write", errno);
    if (count > 0) done += count;
  }
}

void File::sync() const {
  if (::fdatasync(descriptor_) != 0) fail("sync", errno);
}

void File::truncate(std::uint64_t size) const {
  if (::ftruncate(descriptor_, static_cast<off_t>(size)) != 0) fail("truncate", errno);
}

void File::set_aside(std::uint64_t offset, std::uint64_t count) const {
  while (::fallocate(descriptor_, FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
                     static_cast<off_t>(count)) != 0) {
    if (errno == EINTR) continue;
    if (errno != EOPNOTSUPP) fail("find room for", errno);
    // This file system can't promise room, so the most that we can do is leave it free.
    struct statvfs disk{};
    const bool is_known = ::fstatvfs(descriptor_, &disk) == 0 && disk.f_blocks > 0;
    if (is_known && disk.f_bavail * disk.f_frsize < count) fail("find room for", ENOSPC);
    return;
  }
}

void File::lock() const {
  if (::flock(descriptor_, LOCK_EX | LOCK_NB) == 0) return;
  if (errno != EWOULDBLOCK) fail("lock", errno);
  throw WriteError(fmt::format("the audit log {} is in use by another process", path_.native()));
}

void File::rename(const fs::path& path) {
  sync();
  if (::rename(path_.c_str(), path.c_str()) != 0) fail("rename", errno);
  path_ = path;
  sync_folder(path.parent_path());
}

std::uint64_t File::size() const { return status_of(*this, descriptor_).st_size; }

bool File::is_deleted() const { return status_of(*this, descriptor_).st_nlink == 0; }

bool File::is_disk_full() const {
  struct statvfs disk{};
  return ::fstatvfs(descriptor_, &disk) == 0 && disk.f_blocks > 0 &&
         (::geteuid() == 0 ? disk.f_bfree : disk.f_bavail) == 0;
}

std::string File::identity() const {
  const struct stat status = status_of(*this, descriptor_);
  return fmt::format("{} {} {}.{}", status.st_ino, status.st_size, status.st_ctim.tv_sec,
                     status.st_ctim.tv_nsec);
}

void File::fail(std::string_view action, int error) const {
  throw WriteError(fmt::format("cannot {} the audit log {}: {}", action, path_.native(),
                               std::generic_category().message(error)));
}

void sync_folder(const fs::path& folder) { File(folder, O_RDONLY | O_DIRECTORY).sync(); }

Draft::Draft(const fs::path& target)
    : path_(fmt::format("{}.{}{}", target.native(), ++draft_count, draft_extension)) {
  file = std::make_shared<File>(path_, O_RDWR | O_CREAT | O_TRUNC | O_NOFOLLOW);
}

Draft::~Draft() { ::unlink(path_.c_str()); }

}  // namespace trias::audit
