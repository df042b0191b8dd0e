#include "proxy/audit/kept_values.hpp"

#include <fmt/core.h>

#include <boost/json/array.hpp>
#include <boost/json/value.hpp>

#include "crypto/primitives.hpp"
#include "policy/catalog/stored_code.hpp"
#include "proxy/wire/message.hpp"

namespace trias::proxy {
namespace {

namespace json = boost::json;

// The plaintext is a version, then pieces: a tag, a size of 4 bytes, and that many bytes.
constexpr char values_format = 1;
enum Tag : char { statement_text = 'S', text = 't', binary = 'b', null = 'n', cut = '!' };

constexpr std::size_t max_statement_bytes = 32 << 10;
constexpr std::size_t max_plaintext_bytes = 64 << 10;

class Pieces {
 public:
  void add(Tag tag, std::string_view bytes, std::size_t limit = max_plaintext_bytes) {
    const bool has_room = plaintext_.size() < limit;
    const std::size_t room = has_room ? limit - plaintext_.size() : 0;
    if (has_room) wire::Writer(plaintext_, tag).bytes(bytes.substr(0, room));
    is_cut_ = is_cut_ || !has_room || bytes.size() > room;
  }

  void add_parameters(std::string_view bind) {
    wire::Cursor body(bind);
    body.string();
    body.string();
    std::vector<std::uint16_t> formats(body.int16());
    for (std::uint16_t& format : formats) format = body.int16();
    for (std::size_t index = 0, count = body.int16(); index < count; ++index) {
      const std::int32_t size = body.int32();
      const bool is_binary = !formats.empty() && formats[std::min(index, formats.size() - 1)] != 0;
      size < 0 ? add(null, {}) : add(is_binary ? binary : text, body.bytes(size));
    }
  }

  std::string finish() {
    if (is_cut_) wire::Writer(plaintext_, cut).bytes({});
    return std::move(plaintext_);
  }

 private:
  std::string plaintext_{values_format};
  bool is_cut_ = false;
};

}  // namespace

KeptValues::KeptValues(const Secrets& secrets)
    : key_(crypto::ColumnKey::from_material(1, crypto::Mode::randomized, crypto::Cipher::aes,
                                            secrets.key_for("audit values"))) {}

std::string KeptValues::seal(std::string_view statement, std::string_view bind) const {
  Pieces pieces;
  pieces.add(statement_text, statement, max_statement_bytes);
  try {
    if (!bind.empty()) pieces.add_parameters(bind);
  } catch (const wire::ProtocolError&) {  // the engine will refuse it too
  }
  std::string sealed;
  crypto::Sealer(key_).seal(pieces.finish(), sealed);
  return sealed;
}

json::object KeptValues::open(std::string_view sealed) const {
  std::string plaintext;
  crypto::Opener(key_).open(sealed, plaintext);
  if (!plaintext.starts_with(values_format)) throw std::runtime_error("the values are in a newer format");
  json::object values{{"statement", ""}, {"parameters", json::array()}, {"cut", false}};
  json::array& parameters = values["parameters"].as_array();
  for (std::string_view rest = std::string_view(plaintext).substr(1); !rest.empty();) {
    const wire::Message piece{rest.substr(0, wire::message_size(rest))};
    rest.remove_prefix(piece.bytes.size());
    if (piece.type() == statement_text) values["statement"] = piece.body();
    if (piece.type() == cut) values["cut"] = true;
    if (piece.type() == text) parameters.emplace_back(piece.body());
    if (piece.type() == binary) parameters.push_back(json::object{{"binary", crypto::to_hex(piece.body())}});
    if (piece.type() == null) parameters.emplace_back(nullptr);
  }
  return values;
}

std::string opening_digest(std::uint64_t sequence, std::string_view sealed) {
  return policy::digest_of(fmt::format("audit values\n{}\n{}", sequence, sealed));
}

}  // namespace trias::proxy
