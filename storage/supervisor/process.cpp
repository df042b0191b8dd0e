#include "storage/supervisor/process.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <grp.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string_view>
#include <thread>

#include "storage/supervisor/descriptor.hpp"

namespace trias::storage {
namespace {

using namespace std::chrono_literals;

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> child_environment() {
  std::vector<std::string> environment{"PATH=/usr/bin:/bin", "LC_ALL=C.UTF-8"};
  if (const char* zone = std::getenv("TZ")) environment.push_back(std::string("TZ=") + zone);
  return environment;
}

// The next three run between fork and exec, where only system calls are safe.
bool arrange_descriptors(std::vector<int>& descriptors) {
  const int count = static_cast<int>(descriptors.size());
  // First out of the way, since one may have the number that is meant for another.
  for (int& descriptor : descriptors) descriptor = fcntl(descriptor, F_DUPFD, count);
  for (int number = 0; number < count; ++number) {
    if (dup2(descriptors[number], number) < 0) return false;
  }
  closefrom(count);
  return true;
}

bool become(const Owner& owner) {
  return geteuid() != 0 ||
         (setgroups(0, nullptr) == 0 && setgid(owner.group) == 0 && setuid(owner.user) == 0);
}

bool prepare_child(Command& command, pid_t parent) {
  for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  // A change of user clears the death signal, so that is set after it.
  return setsid() >= 0 && arrange_descriptors(command.descriptors) && chdir("/") == 0 &&
         become(command.owner) && prctl(PR_SET_PDEATHSIG, SIGINT) == 0 && getppid() == parent &&
         sigprocmask(SIG_SETMASK, &none, nullptr) == 0;
}

pid_t start(Command command) {
  std::vector<std::string> environment = child_environment();
  const std::vector<char*> argv = pointers_to(command.arguments);
  const std::vector<char*> envp = pointers_to(environment);
  const std::string failure = "can't run " + command.arguments.front();
  const std::string complaint = fmt::format("{} as user {}\n", failure, command.owner.user);
  checked(access(argv.front(), X_OK), failure);
  const pid_t parent = getpid();
  const pid_t child = checked(fork(), failure);
  if (child != 0) return child;
  if (prepare_child(command, parent)) execve(argv.front(), argv.data(), envp.data());
  std::ignore = write(STDERR_FILENO, complaint.data(), complaint.size());
  _exit(127);
}

}  // namespace

Process::Process(const Command& command) : id_(start(command)) {}

Process::~Process() {
  send(SIGKILL);
  wait();
}

void Process::send(int signal_number) {
  if (!status_) kill(id_, signal_number);
}

bool Process::ends_within(std::chrono::milliseconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!status_) {
    if (int status = 0; waitpid(id_, &status, WNOHANG) != 0) {
      status_ = status;
    } else if (std::chrono::steady_clock::now() >= deadline) {
      return false;
    } else {
      std::this_thread::sleep_for(5ms);
    }
  }
  return true;
}

void Process::wait() {
  while (!ends_within(1s)) {
  }
}

std::string Process::ending() const {
  const int status = status_.value();
  return WIFSIGNALED(status) ? fmt::format("was killed by signal {}", WTERMSIG(status))
                             : fmt::format("exited with status {}", WEXITSTATUS(status));
}

void adopt_orphans() { checked(prctl(PR_SET_CHILD_SUBREAPER, 1), "can't watch over the engine's processes"); }

void kill_children(const std::string& program) {
  std::vector<pid_t> children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    pid_t id = 0;
    pid_t parent = 0;
    std::string name;
    char state = 0;
    std::ifstream(entry.path() / "stat") >> id >> name >> state >> parent;
    if (parent == getpid() && name == "(" + program + ")") children.push_back(id);
  }
  for (const pid_t child : children) kill(child, SIGKILL);
  for (const pid_t child : children) waitpid(child, nullptr, 0);
}

}  // namespace trias::storage
