// Which sessions have work in hand, so that a server that is stopping can wait for them.
#pragma once

namespace trias::proxy {

// From now on nobody logs in, and a session that is between transactions ends rather than start another.
void start_draining();
bool is_draining();

// One for each session. It is busy from a client's message until the client has been told that no
// transaction is open.
class Activity {
 public:
  Activity();
  Activity(const Activity&) = delete;
  Activity& operator=(const Activity&) = delete;
  ~Activity();

  // For each message from the client. Throws EngineError if it comes too late.
  void admit(char message_type);
  void on_request();
  // The reply that is about to be sent ends all the work.
  void on_last_reply() { is_finishing_ = true; }
  void on_replies_sent();

 private:
  bool is_busy_ = false;
  bool is_finishing_ = false;
};

}  // namespace trias::proxy
