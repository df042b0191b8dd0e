// Protocol messages, the start-up packet, and both sides of SCRAM.
#include "proxy/wire/message.hpp"
#include "proxy/wire/saslprep.hpp"
#include "proxy/wire/scram.hpp"
#include "proxy/wire/startup.hpp"
#include "tests/fuzz/target.hpp"

namespace trias::fuzz {
namespace {

using namespace std::string_view_literals;
using wire::ProtocolError;

// Copies one field of the kind that the letter names.
void copy_field(char kind, wire::Cursor& from, wire::Writer& to) {
  if (kind == 's') {
    to.string(from.string());
  } else if (kind == 'h') {
    to.int16(from.int16());
  } else if (kind == 'v') {
    const std::int32_t size = from.int32();
    to.int32(size).bytes(from.bytes(size == -1 ? 0 : size));
  } else {
    to.byte(from.byte());
  }
}

void check_report(std::string_view body) {
  wire::Report report;
  if (!succeeds<ProtocolError>([&] { report = wire::Report::parse(body); })) return;
  std::string once;
  std::string twice;
  report.write(once, 'E');
  require(wire::message_size(once) == once.size(), "a report states its size");
  wire::Report::parse(wire::Message{once}.body()).write(twice, 'E');
  require(once == twice, "a written report reads back the same");
  report.remove("DW");
  require(report.get('D').empty() && report.get('W').empty(), "a removed field is gone, repeated or not");
}

void run_messages(Input input) {
  const std::string_view layout = input.line();
  while (input.rest.size() >= wire::header_size) {
    std::size_t size = 0;
    if (!succeeds<ProtocolError>([&] { size = wire::message_size(input.rest); })) return;
    require(size >= wire::header_size, "a message holds its header");
    if (size > input.rest.size() || input.rest[0] == 0) return;
    const wire::Message message{input.take(size)};
    check_report(message.body());
    std::string copy;
    const bool fits = succeeds<ProtocolError>([&] {
      wire::Cursor cursor(message.body());
      wire::Writer writer(copy, message.type());
      for (const char kind : layout) copy_field(kind, cursor, writer);
      writer.bytes(cursor.rest());
    });
    require(!fits || copy == message.bytes, "fields are written as they were read");
  }
}

Seeds message_seeds() {
  std::string bind = "sshhvvh\n";
  wire::Writer(bind, 'B').string("").string("s1").int16(0).int16(2).int32(1).byte('7').int32(-1).int16(0);
  std::string error = "bs\n";
  wire::Report("ERROR", "42501", "no", "Ask.").write(error, 'E');
  wire::Writer(error, 'N').byte('D').string("one").byte('D').string("two").byte(0);
  return {bind, error};
}

void run_startup(Input input) {
  wire::Startup startup;
  if (!succeeds<ProtocolError>([&] { startup = wire::Startup::read(wire::Cursor(input.rest)); })) return;
  require(startup.parameters.at("user").size() < 64 && startup.parameters.at("database").size() < 64,
          "names are cut");
  std::string packet;
  for (const auto& [name, value] : startup.parameters) packet += name + '\0' + value + '\0';
  packet += '\0';
  const wire::Startup passed_on = wire::Startup::read(wire::Cursor(packet));
  require(passed_on.parameters == startup.parameters && passed_on.extensions.empty(),
          "the engine is told the same, and nothing more");
}

Seeds startup_seeds() {
  return {std::string("user\0ada\0database\0trias\0options\0-c a=b\0_pq_.x\0y\0\0"sv),
          seed({}, "user\0"sv) + std::string(70, 'n') + std::string("\0user\0bob\0\0"sv)};
}

struct Exchange {
  explicit Exchange(bool is_bound)
      : binding(is_bound ? "certificate" : ""),
        server(wire::Verifier::with_salt("password", "salt", 1), binding, "server"),
        client("password", binding, is_bound, "client") {}

  std::string binding;
  wire::ScramServer server;
  wire::ScramClient client;
};

// The fuzzer stands between the two, and doesn't know the password.
void run_scram(Input input) {
  Exchange exchange(input.byte() % 2 == 1);
  const std::string first = exchange.client.first();
  const std::string_view mechanism = input.line();
  const std::string_view sent_first = input.line();
  const std::string_view sent_last = input.line();
  std::string challenge;
  if (!succeeds<ProtocolError>([&] { challenge = exchange.server.challenge(mechanism, sent_first); })) return;
  std::string last;
  succeeds<ProtocolError>([&] { last = exchange.client.prove(challenge); });
  std::optional<std::string> signature;
  succeeds<ProtocolError>([&] { signature = exchange.server.verify(sent_last); });
  const bool is_untouched = mechanism == exchange.client.mechanism() && sent_first == first;
  require(signature.has_value() == (is_untouched && sent_last == last), "only the client's own words pass");
  require(!signature || exchange.client.verify(*signature), "the client believes the server");
}

Seeds scram_seeds() {
  Seeds seeds;
  for (const int is_bound : {0, 1}) {
    Exchange exchange(is_bound == 1);
    const std::string mechanism(exchange.client.mechanism());
    const std::string first = exchange.client.first();
    const std::string last = exchange.client.prove(exchange.server.challenge(mechanism, first));
    seeds.push_back(seed({is_bound}, mechanism + '\n' + first + '\n' + last));
  }
  return seeds;
}

void run_password(Input input) {
  if (const auto verifier = wire::Verifier::parse(input.rest)) {
    const std::string text = verifier->text();
    require(wire::Verifier::parse(text).value().text() == text, "a verifier reads back the same");
  }
  const std::string prepared = wire::prepare_password(input.rest);
  require(prepared.empty() == input.rest.empty(), "no password is prepared into nothing");
  require(wire::Verifier::with_salt(input.rest, "salt", 1).matches(input.rest), "a password matches itself");
}

Seeds password_seeds() {
  return {wire::Verifier::with_salt("password", "salt", 1).text(), "soft\u00ADhyphen\u00A0\u2168",
          "\uFB01\u0627 mixed", "\u00AD"};
}

const bool has_messages = enrol("messages", {run_messages, message_seeds});
const bool has_startup = enrol("startup", {run_startup, startup_seeds});
const bool has_scram = enrol("scram", {run_scram, scram_seeds});
const bool has_password = enrol("password", {run_password, password_seeds});

}  // namespace
}  // namespace trias::fuzz
