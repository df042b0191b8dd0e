#include "audit/format/checkpoint.hpp"

#include <fcntl.h>

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "audit/format/bytes.hpp"
#include "audit/format/file.hpp"
#include "crypto/primitives.hpp"

namespace trias::audit {
namespace {

namespace fs = std::filesystem;
namespace json = boost::json;

constexpr std::string_view context = "trias audit checkpoint 1\n";
// One sector, overwritten in place: a power cut leaves the old or the new, and a full disk is no obstacle.
constexpr std::size_t head_bytes = 512;

std::string fields_of(const Checkpoint& checkpoint) {
  std::string fields;
  put_number(fields, static_cast<std::uint64_t>(checkpoint.occasion));
  for (const std::uint64_t number :
       {checkpoint.segment, checkpoint.at.segment, checkpoint.at.offset, checkpoint.at.next_sequence,
        checkpoint.first_kept.segment, checkpoint.first_kept.sequence}) {
    put_fixed(fields, number);
  }
  put_fixed(fields, checkpoint.time);
  return fields.append(checkpoint.at.chain.view());
}

}  // namespace

void Checkpoint::sign(const crypto::SigningKey& key) {
  signature = key.sign(std::string(context) + fields_of(*this));
}

bool Checkpoint::is_signed_by(std::string_view public_key) const {
  return crypto::is_signed(std::string(context) + fields_of(*this), signature, public_key);
}

void Checkpoint::write(std::string& body) const {
  body.append(checkpoint_marker).append(fields_of(*this)).append(signature);
}

Checkpoint Checkpoint::read(std::string_view body) {
  Cursor cursor(body);
  if (cursor.bytes(checkpoint_marker.size()) != checkpoint_marker) throw Malformed();
  Checkpoint checkpoint{cursor.up_to(Occasion::closed_head),
                        cursor.fixed(),
                        {cursor.fixed(), cursor.fixed(), cursor.fixed()},
                        {cursor.fixed(), cursor.fixed()},
                        static_cast<Time>(cursor.fixed())};
  auto& chain = checkpoint.at.chain.value;
  cursor.bytes(chain.size()).copy(chain.data(), chain.size());
  checkpoint.signature = cursor.bytes(crypto::signature_bytes);
  if (!cursor.empty()) throw Malformed();
  return checkpoint;
}

std::string Checkpoint::json() const {
  std::string body;
  write(body);
  return json::serialize(json::object{{"format", "trias-audit-checkpoint"},
                                      {"version", 1},
                                      {"time", format_time(time)},
                                      {"seq", at.next_sequence - 1},
                                      {"segment", segment},
                                      {"signed", crypto::to_base64(body)}});
}

// The other members only repeat what is signed, for people to read, so they must agree with it.
std::optional<Checkpoint> Checkpoint::from_json(std::string_view text) {
  try {
    const json::value given = json::parse(text);
    Checkpoint checkpoint = read(crypto::from_base64(given.at("signed").as_string()).value_or(""));
    if (json::parse(checkpoint.json()) == given) return checkpoint;
  } catch (const std::exception&) {
    // It is something else.
  }
  return std::nullopt;
}

fs::path head_path(const fs::path& folder) {
  const fs::path whole = fs::absolute(folder).lexically_normal();
  return (whole.has_filename() ? whole : whole.parent_path()).native() + ".head";
}

std::optional<Checkpoint> read_head(const fs::path& folder, std::string_view public_key) {
  std::string text;
  try {
    File(head_path(folder), O_RDONLY).read(0, head_bytes, text);
  } catch (const WriteError&) {
    return std::nullopt;
  }
  std::optional<Checkpoint> head = Checkpoint::from_json(text);
  return head && head->occasion >= Occasion::head && head->is_signed_by(public_key) ? head : std::nullopt;
}

void write_head(const fs::path& folder, const Checkpoint& head, bool sync) {
  std::string text = head.json();
  text.resize(head_bytes - 1, ' ');
  const File file(head_path(folder), O_WRONLY | O_CREAT);
  const bool is_new = file.size() == 0;
  file.write(0, text + '\n');
  if (sync || is_new) file.sync();
  if (is_new) sync_folder(head_path(folder).parent_path());
}

}  // namespace trias::audit
