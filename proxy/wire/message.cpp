#include "proxy/wire/message.hpp"

#include <algorithm>
#include <boost/endian/conversion.hpp>

namespace trias::wire {
namespace {

const unsigned char* raw(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

void store_int32(char* place, std::int32_t value) {
  boost::endian::store_big_s32(reinterpret_cast<unsigned char*>(place), value);
}

// A NUL inside a field would end it early, and let the rest pass for fields of its own.
std::string_view up_to_nul(std::string_view text) { return text.substr(0, text.find('\0')); }

}  // namespace

std::size_t message_size(std::string_view bytes) {
  const std::int32_t length = boost::endian::load_big_s32(raw(bytes) + 1);
  if (length < 4) throw ProtocolError("invalid message length " + std::to_string(length));
  return static_cast<std::size_t>(length) + 1;
}

char Cursor::byte() { return bytes(1)[0]; }

std::uint16_t Cursor::int16() { return boost::endian::load_big_u16(raw(bytes(2))); }

std::int32_t Cursor::int32() { return boost::endian::load_big_s32(raw(bytes(4))); }

std::string_view Cursor::string() {
  const std::size_t end = rest_.find('\0');
  if (end == std::string_view::npos) throw ProtocolError("invalid string in message");
  return bytes(end + 1).substr(0, end);
}

std::string_view Cursor::bytes(std::size_t count) {
  if (count > rest_.size()) throw ProtocolError("insufficient data left in message");
  const std::string_view taken = rest_.substr(0, count);
  rest_.remove_prefix(count);
  return taken;
}

Writer::Writer(std::string& out, char type) : out_(out), length_at_(out.size() + (type == 0 ? 0 : 1)) {
  if (type != 0) byte(type);
  int32(0);
}

Writer::~Writer() { store_int32(&out_[length_at_], static_cast<std::int32_t>(out_.size() - length_at_)); }

Writer& Writer::byte(char value) {
  out_.push_back(value);
  return *this;
}

Writer& Writer::int16(std::uint16_t value) {
  return byte(static_cast<char>(value >> 8)).byte(static_cast<char>(value));
}

Writer& Writer::int32(std::int32_t value) {
  char encoded[4];
  store_int32(encoded, value);
  return bytes({encoded, sizeof encoded});
}

Writer& Writer::string(std::string_view text) { return bytes(text).byte('\0'); }

Writer& Writer::bytes(std::string_view data) {
  out_.append(data);
  return *this;
}

Report::Report(std::string_view severity, std::string_view sqlstate, std::string_view message,
               std::string_view hint) {
  fields_.emplace_back('S', severity);
  fields_.emplace_back('V', severity);
  fields_.emplace_back('C', sqlstate);
  fields_.emplace_back('M', message);
  if (!hint.empty()) fields_.emplace_back('H', hint);
}

Report Report::parse(std::string_view body) {
  Report report;
  Cursor cursor(body);
  while (const char field = cursor.byte()) report.set(field, std::string(cursor.string()));
  return report;
}

std::string_view Report::get(char field) const {
  for (const auto& [code, value] : fields_) {
    if (code == field) return value;
  }
  return {};
}

void Report::set(char field, std::string value) {
  for (auto& [code, old_value] : fields_) {
    if (code != field) continue;
    old_value = std::move(value);
    return;
  }
  fields_.emplace_back(field, std::move(value));
}

void Report::remove(std::string_view fields) {
  std::erase_if(fields_, [&](const auto& field) { return fields.contains(field.first); });
}

void Report::write(std::string& out, char type) const {
  Writer writer(out, type);
  for (const auto& [code, value] : fields_) writer.byte(code).string(up_to_nul(value));
  writer.byte('\0');
}

}  // namespace trias::wire
