#include <doctest/doctest.h>

#include <ostream>

#include "proxy/wire/message.hpp"
#include "proxy/wire/saslprep.hpp"
#include "proxy/wire/scram.hpp"

namespace trias::wire {
namespace {

using namespace std::string_literals;
using namespace std::string_view_literals;

// RFC 7677, section 3.
constexpr auto rfc_client_first = "n,,n=user,r=rOprNGfwEbeRWgbNEkqO";
constexpr auto rfc_server_first =
    "r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096";
constexpr auto rfc_client_final =
    "c=biws,r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,"
    "p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=";
constexpr auto rfc_server_final = "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=";

ScramServer rfc_server() {
  const auto salt = "\x5B\x6D\x99\x68\x9D\x12\x35\x8E\xEC\xA0\x4B\x14\x12\x36\xFA\x81";
  return {Verifier::with_salt("pencil", salt, 4096), "", "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0"};
}

bool logs_in(ScramClient client, const std::string& server_binding) {
  ScramServer server(Verifier::from_password("pencil", 2), server_binding);
  const auto last = server.verify(client.prove(server.challenge(client.mechanism(), client.first())));
  return last && client.verify(*last);
}

}  // namespace

TEST_CASE("a written message reads back") {
  std::string out = "earlier";
  Writer(out, 'B').string("name").int16(65535).int32(-2).byte('x').bytes("a\0b"sv);
  const Message message{std::string_view(out).substr(7)};
  CHECK(message.bytes == "B\0\0\0\x13name\0\xFF\xFF\xFF\xFF\xFF\xFExa\0b"sv);
  CHECK(message_size(message.bytes) == message.bytes.size());
  Cursor body(message.body());
  CHECK(body.string() == "name");
  CHECK(body.int16() == 65535);
  CHECK(body.int32() == -2);
  CHECK(body.byte() == 'x');
  CHECK(body.rest() == "a\0b"sv);
}

TEST_CASE("a start-up packet has no type") {
  std::string out;
  Writer(out, 0).int32(1);
  CHECK(out == "\0\0\0\x08\0\0\0\x01"sv);
}

TEST_CASE("nothing is read past the end of a message") {
  CHECK_THROWS_AS(Cursor("").byte(), ProtocolError);
  CHECK_THROWS_AS(Cursor("a").int16(), ProtocolError);
  CHECK_THROWS_AS(Cursor("abc").int32(), ProtocolError);
  CHECK_THROWS_AS(Cursor("abc").string(), ProtocolError);
  CHECK_THROWS_AS(Cursor("abc").bytes(static_cast<std::size_t>(-1)), ProtocolError);
  CHECK_THROWS_AS(message_size("Q\0\0\0\x03"sv), ProtocolError);
  CHECK_THROWS_AS(message_size("Q\xFF\xFF\xFF\xFF"sv), ProtocolError);
  CHECK(message_size("Q\x7F\xFF\xFF\xFF"sv) == 0x8000'0000);
  CHECK_THROWS_AS(Report::parse("SERROR\0"sv), ProtocolError);
}

TEST_CASE("a report keeps its fields in order, and a NUL adds none") {
  Report report = Report::parse("SERROR\0C23505\0Mtaken\0Dsecret\0P7\0\0"sv);
  CHECK(report.get('C') == "23505");
  CHECK(report.get('H').empty());
  report.remove("DW");
  report.set('M', "a\0Cforged"s);
  report.set('H', "hint");
  std::string out;
  report.write(out, 'E');
  CHECK(Message{out}.body() == "SERROR\0C23505\0Ma\0P7\0Hhint\0\0"sv);
}

TEST_CASE("both sides of SCRAM match RFC 7677") {
  ScramServer server = rfc_server();
  CHECK(server.challenge(scram_plain, rfc_client_first) == rfc_server_first);
  CHECK(server.verify(rfc_client_final) == rfc_server_final);

  ScramClient client("pencil", "", false, "rOprNGfwEbeRWgbNEkqO", "user");
  CHECK(client.first() == rfc_client_first);
  CHECK_FALSE(client.verify(""));
  CHECK(client.prove(rfc_server_first) == rfc_client_final);
  CHECK(client.verify(rfc_server_final));
  CHECK_FALSE(client.verify("v=7rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="));
}

TEST_CASE("SCRAM needs the password, and the same certificate at both ends") {
  CHECK(logs_in({"pencil", "cert", true}, "cert"));
  CHECK(logs_in({"pencil", "", true}, "cert"));
  CHECK(logs_in({"pencil", "cert", false}, ""));
  CHECK_FALSE(logs_in({"pencil ", "cert", true}, "cert"));
  CHECK_THROWS_WITH(logs_in({"pencil", "other", true}, "cert"), "SCRAM channel binding check failed");
  CHECK_THROWS_WITH(logs_in({"pencil", "cert", false}, "cert"), doctest::Contains("did not reach"));
  CHECK_THROWS_WITH(logs_in({"pencil", "cert", true}, ""), doctest::Contains("not offered"));
}

TEST_CASE("malformed SCRAM messages are refused") {
  for (const char* first : {"", "n,,", "n,,n=", "n,,n=,r=", "n,,n=,r=a b", "n,a=bob,n=,r=a", "n,,m=x,n=,r=a",
                            "p=tls-server-end-point,,n=,r=a"}) {
    CAPTURE(first);
    CHECK_THROWS_AS(rfc_server().challenge(scram_plain, first), ProtocolError);
  }
  ScramServer server = rfc_server();
  server.challenge(scram_plain, rfc_client_first);
  const std::string good = rfc_client_final;
  for (std::size_t size = 0; size < good.size(); ++size) {
    CHECK_THROWS_AS(server.verify(good.substr(0, size)), ProtocolError);
  }
  CHECK_THROWS_WITH(server.verify("c=biws,r=x" + good.substr(9)), doctest::Contains("nonce"));
  for (const char* challenge : {"r=other,s=AA==,i=1", "r=ours,s=AA==,i=1", "r=ours+,s=!,i=1",
                                "r=ours+,s=AA==,i=0", "r=ours+,s=AA==,i=2000000000"}) {
    CHECK_THROWS_AS(ScramClient("pencil", "", false, "ours").prove(challenge), ProtocolError);
  }
}

TEST_CASE("verifiers are in PostgreSQL's form") {
  // From pg_authid, after CREATE ROLE ... PASSWORD 'pencil'.
  const std::string text =
      "SCRAM-SHA-256$4096:gVjzotEK6RwA8NtO+KC1WA==$"
      "8pPRY2VFFqVW8QdYBPcJY0kvKMkle88ARAaHCkmtNQk=:PexvBPhUa08Gh+2xOjII1DQ4Lo1t4rae57aJ7zoOGI4=";
  const Verifier verifier = Verifier::parse(text).value();
  CHECK(verifier.text() == text);
  CHECK(verifier.matches("pencil"));
  CHECK_FALSE(verifier.matches("Pencil"));
  for (std::size_t size = 0; size < text.size(); ++size) CHECK_FALSE(Verifier::parse(text.substr(0, size)));
  CHECK(Verifier::from_password("pencil", 1).salt != Verifier::from_password("pencil", 1).salt);
}

TEST_CASE("SASLprep maps and normalizes") {
  CHECK(prepare_password("I\u00ADX") == "IX");  // the first three are from RFC 4013
  CHECK(prepare_password("\u00AA") == "a");
  CHECK(prepare_password("\u2168") == "IX");
  CHECK(prepare_password("a\u00A0b\u200Bc") == "a b c");
  CHECK(prepare_password("e\u0301") == "\u00E9");
  CHECK(prepare_password("\u0627\u00A0\u0628") == "\u0627 \u0628");
}

TEST_CASE("SASLprep leaves alone a password that breaks a rule, as libpq does") {
  for (const char* password : {"", "\u2168\a", "\u2168\xFF", "\u2168\U0001F600", "\u0627\u00A01",
                               "\u0627\u2168\u0628", "\u00AD", "e\u0341"}) {
    CHECK(prepare_password(password) == password);
  }
}

}  // namespace trias::wire
