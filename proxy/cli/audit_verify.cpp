// `trias audit verify`, `checkpoint` and `key`.
#include <fcntl.h>
#include <fmt/format.h>

#include <boost/json/serialize.hpp>
#include <fstream>

#include "audit/verify/export.hpp"
#include "crypto/primitives.hpp"
#include "policy/model/text.hpp"
#include "proxy/admin/audit_calls.hpp"
#include "proxy/cli/audit_commands.hpp"
#include "proxy/cli/server.hpp"

namespace trias::proxy {
namespace {

namespace fs = std::filesystem;
namespace json = boost::json;

std::string public_key_in(const std::string& given) {
  const auto decoded = [](std::string_view text) {
    return crypto::from_base64(policy::trimmed(text)).value_or("");
  };
  std::error_code ignored;
  std::string key = decoded(fs::exists(given, ignored) ? read_file(given) : given);
  if (key.size() == crypto::public_key_bytes) return key;
  throw std::runtime_error(
      "--public-key takes what `trias audit key` prints, or the name of a file that holds it");
}

// From the secret, not from audit.pub, which could be replaced along with the log.
std::string public_key_of(const ServerFolder& folder) {
  folder.read_settings();  // for its message if this is no server's folder
  return crypto::SigningKey(audit_seed(Secrets(folder.root_key()))).public_key();
}

bool is_served(const ServerFolder& folder) {
  folder.read_settings();
  return !storage::Descriptor(folder.path, O_RDONLY | O_DIRECTORY).try_lock();
}

AdminClient log_in_as_named(const LoginOptions& login) {
  if (login.folder.empty() && login.url.empty())
    throw std::runtime_error("name the server with --dir DIR or --server URL");
  if (login.user.empty()) throw std::runtime_error("name an audit administrator with -U");
  return log_in(login);
}

std::optional<audit::Checkpoint> checkpoint_of(const VerifyOptions& options) {
  if (options.checkpoint.empty()) return std::nullopt;
  return checkpoint_in(read_file(options.checkpoint));
}

audit::Verification verify_file(const LoginOptions& login, const VerifyOptions& options) {
  if (options.public_key.empty() && login.folder.empty()) {
    throw std::runtime_error("give the log's key with --public-key: `trias audit key` prints it");
  }
  const std::string key =
      options.public_key.empty() ? public_key_of({login.folder}) : public_key_in(options.public_key);
  if (fs::is_directory(options.file))
    return audit::verify_folder(options.file, key, audit::Ending::copy, checkpoint_of(options));
  if (!options.checkpoint.empty())
    throw std::runtime_error("--checkpoint is for segments; an export has its own signature");
  std::ifstream lines(options.file, std::ios::binary);
  if (!lines) throw std::system_error(errno, std::generic_category(), "can't read " + options.file);
  return audit::verify_export(lines, key);
}

json::object verify(const LoginOptions& login, const VerifyOptions& options) {
  if (!options.file.empty()) return to_json(verify_file(login, options));
  const ServerFolder folder{login.folder};
  const bool has_key = !options.public_key.empty();
  if (!login.folder.empty() && (has_key || !is_served(folder))) {
    const std::string key = has_key ? public_key_in(options.public_key) : public_key_of(folder);
    return to_json(audit::verify_folder(folder.audit(), key, audit::Ending::head, checkpoint_of(options)));
  }
  if (has_key)
    throw std::runtime_error(
        "--public-key is for files: name an export or a folder of segments, or give --dir");
  json::object body;
  if (const auto kept = checkpoint_of(options)) body["checkpoint"] = kept->json();
  return log_in_as_named(login).post("/v1/audit/verify", body);
}

std::string describe(const json::object& fault) {
  const std::string text = visible(fault.at("fault").as_string());
  return fault.contains("seq") ? fmt::format("record {}: {}", json::serialize(fault.at("seq")), text) : text;
}

void print_verification(const json::object& answer) {
  const json::array& faults = answer.at("faults").as_array();
  for (const json::value& fault : faults) print("Fault: " + describe(fault.as_object()) + "\n");
  const auto number = [&](std::string_view key) { return answer.at(key).to_number<std::uint64_t>(); };
  if (faults.empty()) {
    print(number("records") == 0
              ? "Verified: no records.\n"
              : fmt::format("Verified: {} record{}, from {} to {}.\n", number("records"),
                            number("records") == 1 ? "" : "s", number("first_seq"), number("last_seq")));
  }
  for (const json::value& note : answer.at("notes").as_array()) print(visible(note.as_string()) + "\n");
}

}  // namespace

void audit_verify(const LoginOptions& login, const VerifyOptions& options, Format format) {
  const json::object answer = verify(login, options);
  const json::array& faults = answer.at("faults").as_array();
  if (format == Format::table) print_verification(answer);
  if (format == Format::json) print(json::serialize(answer) + "\n");
  if (format == Format::csv) print(listing(faults, {"seq", "fault"}, format));
  for (const json::value& fault : faults) {
    const json::value* sequence = fault.as_object().if_contains("seq");
    if (sequence != nullptr)
      throw std::runtime_error("verification failed: the first bad record is " + json::serialize(*sequence));
  }
  if (!faults.empty())
    throw std::runtime_error("verification failed: " + describe(faults.front().as_object()));
}

void audit_checkpoint(const LoginOptions& login) {
  print(json::serialize(log_in(login).get("/v1/audit/checkpoint")) + "\n");
}

void audit_key(const LoginOptions& login) {
  if (!login.folder.empty() && (login.user.empty() || !is_served({login.folder}))) {
    return print(crypto::to_base64(public_key_of({login.folder})) + "\n");
  }
  print(visible(log_in_as_named(login).get("/v1/audit/key").at("public_key").as_string()) + "\n");
}

}  // namespace trias::proxy
