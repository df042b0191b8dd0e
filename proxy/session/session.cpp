// A session's life: the login to the engine, the two directions of traffic, and the end.
#include "proxy/session/session.hpp"

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <boost/asio/co_spawn.hpp>

#include "policy/sql/quote.hpp"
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
    return parameter.first == "options" || parameter.first.find('.') != std::string::npos;
  });
}

std::map<std::string, std::string> engine_parameters(const Visitor& visitor) {
  std::map<std::string, std::string> parameters = visitor.parameters;
  parameters["user"] = visitor.account.name;
  parameters["options"].insert(0, "-c trias.end_user= ");  // so that it can always be shown
  // The engine applies these after `options`, and the lower-case spelling last.
  if (visitor.account.role == AdminRole::security || visitor.account.role == AdminRole::audit)
    parameters["search_path"] = "pg_catalog";
  return parameters;
}

class Session : public std::enable_shared_from_this<Session> {
 public:
  Session(Jurisdiction& jurisdiction, Visitor visitor)
      : jurisdiction_(jurisdiction),
        visitor_(std::move(visitor)),
        witness_{jurisdiction.auditor,
                 visitor_.account.role != AdminRole::none,
                 visitor_.account.name,
                 {},
                 visitor_.address,
                 visitor_.parameters["application_name"],
                 visitor_.parameters["database"]},
        replies_ended_(visitor_.channel->executor()) {
    if (witness_.application.empty()) visitor_.parameters.erase("application_name");
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() {
    if (is_admitted_) jurisdiction_.roster.remove(login_.key);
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
    if (login_.channel) login_.channel->close();
  }

 private:
  void record_login(audit::Outcome outcome, std::string_view sqlstate) {
    jurisdiction_.auditor.record(witness_.intent("login", jurisdiction_.law()->version),
                                 {.outcome = outcome, .sqlstate = sqlstate},
                                 witness_.is_administrator ? audit::Room::reserve : audit::Room::common);
  }

  Task<EngineLogin> connect() {
    return log_in_to_engine(jurisdiction_.engine, engine_parameters(visitor_),
                            jurisdiction_.secrets.engine_password(witness_.user));
  }

  // Stored code can change its own role's password in the engine, where only Trias's is of any use.
  void restore_engine_password() {
    const auto role =
        jurisdiction_.maintenance.query("SELECT oid FROM pg_roles WHERE rolname = $1", {witness_.user});
    if (role.empty() || role[0][0] != std::to_string(visitor_.account.role_oid)) return;
    jurisdiction_.maintenance.query(
        fmt::format("ALTER ROLE {} PASSWORD {}", policy::quote_name(witness_.user),
                    policy::quote_literal(jurisdiction_.secrets.engine_verifier(witness_.user))));
  }

  Task<> log_in() {
    if (is_draining()) throw fatal("57P03", "the database system is shutting down");
    try {
      login_ = co_await connect();
    } catch (const LoginRefused& refused) {
      if (refused.report.get('C') != "28P01") throw;
    }
    if (!login_.channel) {
      co_await jurisdiction_.workers.run([&] { restore_engine_password(); });
      login_ = co_await connect();
    }
    // The engine cuts a long name short, and the policy must be looked up under the same one.
    if (witness_.database.size() > 63) throw fatal("42622", "a database's name has at most 63 bytes");
    database_ = jurisdiction_.database(witness_.database);
    relay_.emplace(*visitor_.channel, login_, witness_, *database_,
                   SealedValues(jurisdiction_.keys, jurisdiction_.secrets.key_for("pseudonym")));
    const Roster::Entry entry{witness_.user, witness_.database, login_.key, visitor_.channel->executor(),
                              [this](const Sought& sought) { return relay_->is_running(sought); }};
    co_await jurisdiction_.workers.run([&] {
      is_admitted_ = jurisdiction_.admit(visitor_.account, entry);
      database_->look();
    });
    if (!is_admitted_) throw fatal("28000", "the account changed during this login: log in again");
  }

  void greet() {
    std::string& out = visitor_.channel->output();
    out += login_.greeting;
    if (!visitor_.account.claimed && jurisdiction_.law()->policy->users.contains(witness_.user)) {
      wire::Report("WARNING", "01000", "this account is unclaimed, so its entry in the policy has no effect",
                   "Get a code from the security administrator, and run `trias account claim CODE`.")
          .write(out, 'N');
    }
    wire::Writer(out, 'Z').byte('I');
  }

  // Returns what the client is to be told of why it ended, if anything.
  Task<std::optional<wire::Report>> converse() {
    const Seat seat{jurisdiction_, *database_, *relay_, witness_, visitor_.account, login_.key.process};
    Conversation conversation(*visitor_.channel, seat, may_name_end_user(visitor_));
    boost::asio::co_spawn(visitor_.channel->executor(), relay_->carry_replies(),
                          [self = shared_from_this()](const std::exception_ptr&) {
                            if (!self->is_ending_) self->visitor_.channel->close();
                            // A send to an engine that is itself waiting to be read would never end.
                            self->login_.channel->close();
                            self->replies_ended_.wake();
                          });
    std::optional<wire::Report> last_words;
    try {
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
    is_ending_ = true;
    try {
      relay_->abandon_copy();
      co_await relay_->settle();
      witness_.trail.on_leaving();
      wire::Writer(relay_->out(), 'X').bytes({});
      co_await relay_->flush();
    } catch (const boost::system::system_error&) {
      close();
    }
    while (!relay_->is_closed()) co_await replies_ended_.wait();
  }

  Jurisdiction& jurisdiction_;
  Visitor visitor_;
  Witness witness_;
  wire::Signal replies_ended_;
  EngineLogin login_;
  std::shared_ptr<Database> database_;
  std::optional<Relay> relay_;
  bool is_admitted_ = false;
  bool is_ending_ = false;
};

Task<> serve(Jurisdiction& jurisdiction, Visitor visitor) {
  const auto session = std::make_shared<Session>(jurisdiction, std::move(visitor));
  try {
    co_await session->serve();
  } catch (const std::exception& error) {
    spdlog::error("a session ended on a fault: {}", error.what());
    session->close();
  }
}

Task<> cancel(Jurisdiction& jurisdiction, CancelKey key) {
  if (jurisdiction.roster.has(key)) co_await cancel_in_engine(jurisdiction.engine, key);
}

}  // namespace

FrontDoorHandlers session_handlers(Governor& governor) {
  Jurisdiction& jurisdiction = governor.jurisdiction();
  return {[&jurisdiction](Visitor visitor) { return serve(jurisdiction, std::move(visitor)); },
          [&jurisdiction](CancelKey key) { return cancel(jurisdiction, key); }};
}

}  // namespace trias::proxy
