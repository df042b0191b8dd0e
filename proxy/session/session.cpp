// A session's life: the login to the engine, the two directions of traffic, and the end.
#include "proxy/session/session.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "proxy/session/conversation.hpp"

namespace trias::proxy {
namespace {

using policy::AdminRole;
using wire::Task;

LoginRefused fatal(std::string_view sqlstate, std::string_view message) {
  return LoginRefused(wire::Report("FATAL", sqlstate, message));
}

bool may_name_end_user(const Visitor& visitor) {
  return std::ranges::any_of(visitor.parameters, [](const auto& parameter) {
    return parameter.first == "options" || parameter.first.contains('.');
  });
}

class Session : public std::enable_shared_from_this<Session> {
 public:
  Session(Jurisdiction& jurisdiction, Pool& pool, Visitor visitor)
      : jurisdiction_(jurisdiction),
        visitor_(std::move(visitor)),
        witness_{jurisdiction.auditor,
                 visitor_.account.role != AdminRole::none,
                 visitor_.account.name,
                 {},
                 visitor_.address,
                 visitor_.parameters["application_name"],
                 visitor_.parameters["database"]},
        lease_(jurisdiction, pool, visitor_) {
    if (witness_.application.empty()) visitor_.parameters.erase("application_name");
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() {
    if (is_admitted_) jurisdiction_.roster.remove(lease_.key());
  }

  Task<> serve() {
    std::optional<wire::Report> last_words;
    try {
      co_await log_in();
    } catch (const LoginRefused& refused) {
      last_words = refused.report;
    }
    try {
      record_login(last_words ? audit::Outcome::error : audit::Outcome::ok,
                   last_words ? last_words->get('C') : "");
    } catch (const audit::WriteError&) {
      last_words.emplace("FATAL", "58030", "the audit log can't be written, so nobody may log in");
    }
    if (!last_words) {
      greet();
      last_words = co_await converse();
    }
    if (last_words) {
      std::string message = std::move(visitor_.channel->output());
      last_words->write(message, 'E');
      visitor_.channel->close_with(message);
    }
  }

  void close() {
    visitor_.channel->close();
    if (lease_.link().channel) lease_.link().channel->close();
  }

 private:
  void record_login(audit::Outcome outcome, std::string_view sqlstate) {
    jurisdiction_.auditor.record(witness_.intent("login", jurisdiction_.law()->version),
                                 {.outcome = outcome, .sqlstate = sqlstate},
                                 witness_.is_administrator ? audit::Room::reserve : audit::Room::common);
  }

  Task<> log_in() {
    if (is_draining()) throw fatal("57P03", "the database system is shutting down");
    co_await lease_.log_in(weak_from_this());
    // The engine cuts a long name short, and the policy must be looked up under the same one.
    if (witness_.database.size() > 63) throw fatal("42622", "a database's name has at most 63 bytes");
    database_ = jurisdiction_.database(witness_.database);
    relay_.emplace(*visitor_.channel, lease_.link(), witness_, *database_,
                   SealedValues(jurisdiction_.keys, jurisdiction_.secrets.key_for("pseudonym")));
    const Roster::Entry entry{witness_.user,
                              witness_.database,
                              lease_.key(),
                              lease_.link().key,
                              visitor_.channel->executor(),
                              [this](const Sought& sought) { return relay_->is_running(sought); },
                              [this](Interruption interruption) { lease_.interrupt(interruption); }};
    co_await jurisdiction_.workers.run([&] {
      is_admitted_ = jurisdiction_.admit(visitor_.account, entry);
      database_->look();
    });
    if (!is_admitted_) throw fatal("28000", "the account changed during this login: log in again");
  }

  void greet() {
    std::string& out = visitor_.channel->output();
    out += std::exchange(lease_.link().greeting, {});
    wire::Writer(out, 'K').int32(lease_.key().process).int32(lease_.key().secret);
    if (!visitor_.account.claimed && jurisdiction_.law()->policy->users.contains(witness_.user)) {
      wire::Report("WARNING", "01000", "this account is unclaimed, so its entry in the policy has no effect",
                   "Get a code from the security administrator, and run `trias account claim CODE`.")
          .write(out, 'N');
    }
    wire::Writer(out, 'Z').byte('I');
  }

  // Returns what the client is to be told of why it ended, if anything.
  Task<std::optional<wire::Report>> converse() {
    const Seat seat{jurisdiction_, *database_,       *relay_,
                    witness_,      visitor_.account, lease_.link().key.process};
    Conversation conversation(*visitor_.channel, seat, lease_, may_name_end_user(visitor_));
    lease_.start(*relay_);
    std::optional<wire::Report> last_words;
    try {
      if (!lease_.is_held()) co_await visitor_.channel->flush();
      co_await conversation.hold();
    } catch (const boost::system::system_error&) {
    } catch (const wire::ProtocolError& error) {
      last_words.emplace("FATAL", "08P01", error.what());
    } catch (const EngineError& error) {
      last_words.emplace("FATAL", error.sqlstate, error.what());
    }
    co_await take_leave();
    co_await conversation.wind_up();
    if (!relay_->is_between_messages()) last_words.reset();
    co_return last_words;
  }

  // As in PostgreSQL, what the client sent before it left is still carried out.
  Task<> take_leave() {
    const bool has_engine = co_await lease_.stop_lending();
    if (!has_engine) co_return;
    try {
      relay_->abandon_copy();
      co_await relay_->settle();
      witness_.trail.on_leaving();
      wire::Writer(relay_->out(), 'X').bytes({});
      co_await relay_->flush();
    } catch (const boost::system::system_error&) {
      close();
    }
    co_await lease_.await_end_of_replies();
  }

  Jurisdiction& jurisdiction_;
  Visitor visitor_;
  Witness witness_;
  Lease lease_;
  std::shared_ptr<Database> database_;
  std::optional<Relay> relay_;
  bool is_admitted_ = false;
};

Task<> serve(Jurisdiction& jurisdiction, Pool& pool, Visitor visitor) {
  const auto session = std::make_shared<Session>(jurisdiction, pool, std::move(visitor));
  try {
    co_await session->serve();
  } catch (const std::exception& error) {
    spdlog::error("a session ended on a fault: {}", error.what());
    session->close();
  }
}

Task<> cancel(Jurisdiction& jurisdiction, CancelKey key) {
  const std::optional<CancelKey> backend = jurisdiction.roster.begin_cancel(key);
  if (!backend) co_return;
  co_await cancel_in_engine(jurisdiction.engine, *backend);
  jurisdiction.roster.end_cancel(key);
}

}  // namespace

FrontDoorHandlers session_handlers(Governor& governor, Pool& pool) {
  Jurisdiction& jurisdiction = governor.jurisdiction();
  return {[&jurisdiction, &pool](Visitor visitor) { return serve(jurisdiction, pool, std::move(visitor)); },
          [&jurisdiction](CancelKey key) { return cancel(jurisdiction, key); }};
}

}  // namespace trias::proxy
