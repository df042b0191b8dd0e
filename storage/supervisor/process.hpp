// Runs PostgreSQL's programs as children that can't outlive us.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <string>
#include <vector>

namespace trias::storage {

struct Owner {
  uid_t user = 0;
  gid_t group = 0;
};

struct Command {
  std::vector<std::string> arguments;  // the first is the program's path
  Owner owner;                         // whom to run as, if we are root
  std::vector<int> descriptors;        // become its 0, 1, 2 and so on; it gets no others
};

// The child has a session of its own, so Ctrl-C reaches only us, and none of our environment, which may hold
// passwords. It is sent SIGINT when the thread that started it ends, however that happens.
class Process {
 public:
  explicit Process(const Command& command);
  // Kills it if it still runs.
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  pid_t id() const { return id_; }
  void send(int signal_number);
  bool ends_within(std::chrono::milliseconds patience);
  void wait();

  // Once it has ended.
  bool succeeded() const { return status_ == 0; }
  std::string ending() const;

 private:
  pid_t id_;
  std::optional<int> status_;
};

// From now on, the children of a child that dies become ours rather than init's.
void adopt_orphans();
// Kills every child of ours that runs `program`, and waits for them.
void kill_children(const std::string& program);

}  // namespace trias::storage
