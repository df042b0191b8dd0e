#include "proxy/audit/alerts.hpp"

#include <curl/curl.h>
#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <boost/json/serialize.hpp>
#include <condition_variable>
#include <deque>
#include <thread>

namespace trias::proxy {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t max_waiting = 10'000;  // for each URL
constexpr long call_seconds = 10;
constexpr std::array pauses{500ms, 2000ms, 8000ms};  // before each further attempt

struct Alert {
  std::string rule;
  std::uint64_t sequence = 0;
};

// Keeps its connection open between posts.
class Poster {
 public:
  Poster(const std::string& url, const std::stop_token& stop) : stop_(stop) {
    const auto discard = +[](char*, std::size_t, std::size_t count, void*) { return count; };
    const auto is_stopped = +[](void* token, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
      return static_cast<int>(static_cast<std::stop_token*>(token)->stop_requested());
    };
    curl_easy_setopt(curl_.get(), CURLOPT_URL, url.c_str());
    curl_easy_setopt(curl_.get(), CURLOPT_HTTPHEADER, headers_.get());
    curl_easy_setopt(curl_.get(), CURLOPT_WRITEFUNCTION, discard);
    curl_easy_setopt(curl_.get(), CURLOPT_XFERINFOFUNCTION, is_stopped);
    curl_easy_setopt(curl_.get(), CURLOPT_XFERINFODATA, &stop_);
    curl_easy_setopt(curl_.get(), CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl_.get(), CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl_.get(), CURLOPT_TIMEOUT, call_seconds);
    curl_easy_setopt(curl_.get(), CURLOPT_PROXY, "");
  }

  // Returns why it failed, in words that leave out the URL, which is often a secret.
  std::string post(const std::string& body) {
    curl_easy_setopt(curl_.get(), CURLOPT_POSTFIELDS, body.c_str());
    if (const CURLcode result = curl_easy_perform(curl_.get()); result != CURLE_OK)
      return stop_.stop_requested() ? "the server stopped" : curl_easy_strerror(result);
    long status = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &status);
    return status / 100 == 2 ? "" : fmt::format("the webhook answered with status {}", status);
  }

 private:
  std::stop_token stop_;
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers_{
      curl_slist_append(nullptr, "Content-Type: application/json"), curl_slist_free_all};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl_{curl_easy_init(), curl_easy_cleanup};
};

}  // namespace

bool is_webhook(const std::string& url) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  return (url.starts_with("https://") || url.starts_with("http://")) && !url.contains('\0') &&
         curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) == CURLUE_OK;
}

class Alerts::Line {
 public:
  Line(audit::Log& log, const std::string& url)
      : log_(log), thread_([this, url](const std::stop_token& stop) { serve(url, stop); }) {}

  void add(Alert alert) {
    const std::lock_guard lock(mutex_);
    if (waiting_.size() < max_waiting) {
      waiting_.push_back(std::move(alert));
      changed_.notify_one();
    } else {
      ++overflow_[alert.rule];
    }
  }

 private:
  void serve(const std::string& url, const std::stop_token& stop) {
    Poster poster(url, stop);
    std::unique_lock lock(mutex_);
    while (changed_.wait(lock, stop, [&] { return !waiting_.empty(); }) && !stop.stop_requested()) {
      const Alert alert = std::move(waiting_.front());
      waiting_.pop_front();
      const auto overflow = std::exchange(overflow_, {});
      lock.unlock();
      for (const auto& [rule, count] : overflow)
        note_failure(rule, fmt::format("{} alerts were dropped: too many were waiting", count));
      const std::string failure = deliver(poster, alert, stop);
      if (!failure.empty())
        note_failure(alert.rule,
                     fmt::format("the alert for record {} was not delivered: {}", alert.sequence, failure));
      lock.lock();
    }
    for (const Alert& alert : waiting_) ++overflow_[alert.rule];
    for (const auto& [rule, count] : overflow_)
      note_failure(rule, fmt::format("{} alerts were dropped: the server stopped", count));
  }

  std::string deliver(Poster& poster, const Alert& alert, const std::stop_token& stop) try {
    const std::optional<audit::Log::Found> record = log_.find(alert.sequence);
    if (!record) return "it is no longer in the log";
    const std::string body = fmt::format(R"({{"version":1,"rule":{},"record":{}}})",
                                         boost::json::serialize(alert.rule), record->json);
    std::string failure = poster.post(body);
    std::condition_variable_any pause;
    std::mutex unshared;
    std::unique_lock lock(unshared);
    for (std::size_t attempt = 0; !failure.empty() && attempt < pauses.size(); ++attempt) {
      pause.wait_for(lock, stop, pauses.at(attempt), [] { return false; });
      if (!stop.stop_requested()) failure = poster.post(body);
    }
    return failure;
  } catch (const std::exception& error) {
    return error.what();
  }

  void note_failure(const std::string& rule, const std::string& reason) {
    try {
      log_.record({.client = "host", .action = "alert"},
                  {.outcome = audit::Outcome::error, .reason = reason, .audit_rules = rule + '\0'});
    } catch (const audit::WriteError&) {
      spdlog::error("{}", reason);
    }
  }

  audit::Log& log_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Alert> waiting_;
  std::map<std::string, std::uint64_t> overflow_;  // by rule
  std::jthread thread_;                            // last, so that it stops first
};

Alerts::Alerts(audit::Log& log) : log_(log) {}

Alerts::~Alerts() = default;

void Alerts::raise(const audit::Rule& rule, std::uint64_t sequence) {
  const std::lock_guard lock(mutex_);
  std::unique_ptr<Line>& line = lines_[rule.alert];
  if (!line) line = std::make_unique<Line>(log_, rule.alert);
  line->add({rule.name, sequence});
}

}  // namespace trias::proxy
