// A master key that stays inside HashiCorp Vault's transit engine.
#include <arpa/inet.h>
#include <curl/curl.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "crypto/master/master_key.hpp"
#include "crypto/primitives.hpp"

namespace trias::crypto {
namespace {

namespace json = boost::json;

constexpr long connect_seconds = 10;
constexpr long call_seconds = 30;
constexpr std::size_t largest_answer = 4 << 20;

bool is_printable(char c) { return c >= ' ' && c <= '~'; }

bool is_loopback(const std::string& host) {
  in_addr address{};
  return host == "localhost" || host == "[::1]" ||
         (inet_pton(AF_INET, host.c_str(), &address) == 1 && ntohl(address.s_addr) >> 24U == 127);
}

// Returns the address with no slash at its end.
std::string checked_address(std::string address) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> url(curl_url(), curl_url_cleanup);
  const auto part = [&url](CURLUPart which) {
    char* text = nullptr;
    std::string copy = curl_url_get(url.get(), which, &text, 0) == CURLUE_OK ? text : "";
    curl_free(text);
    return copy;
  };
  if (curl_url_set(url.get(), CURLUPART_URL, address.c_str(), CURLU_DISALLOW_USER) != CURLUE_OK ||
      address.find_first_of("?#") != std::string::npos ||
      (part(CURLUPART_SCHEME) != "https" && part(CURLUPART_SCHEME) != "http")) {
    throw MasterKeyError("Vault's address must be a URL such as https://HOST:8200, with no user or query");
  }
  if (part(CURLUPART_SCHEME) == "http" && !is_loopback(part(CURLUPART_HOST))) {
    throw MasterKeyError("Vault's address must start with https://: plain HTTP is for loopback only");
  }
  while (address.ends_with('/')) address.pop_back();
  return address;
}

// These go into a URL or a header as they are.
void check_name(std::string_view what, const std::string& name, std::string_view punctuation) {
  const auto allowed = [&](char c) {
    return is_printable(c) && (std::isalnum(c) != 0 || punctuation.contains(c));
  };
  if (name.empty() || name[0] == '/' || ("/" + name).contains("/.") ||
      !std::all_of(name.begin(), name.end(), allowed)) {
    throw MasterKeyError(fmt::format("Vault's {} must be made of letters, digits and {}", what, punctuation));
  }
}

std::size_t collect(char* bytes, std::size_t /*always_one*/, std::size_t count, void* target) {
  auto& answer = *static_cast<std::string*>(target);
  if (answer.size() + count > largest_answer) return 0;
  answer.append(bytes, count);
  return count;
}

const json::value* member(const json::value* object, std::string_view key) {
  return object != nullptr && object->is_object() ? object->get_object().if_contains(key) : nullptr;
}

// Vault's own words, on one line.
std::string errors_in(const json::value& answer) {
  const json::value* errors = member(&answer, "errors");
  if (errors == nullptr || !errors->is_array()) return {};
  std::string text;
  for (const json::value& error : errors->get_array()) {
    if (!error.is_string()) continue;
    text += ": ";
    for (const char c : error.get_string().subview(0, 500)) {
      if (is_printable(c) || text.back() != ' ') text += is_printable(c) ? c : ' ';
    }
    while (text.ends_with(' ')) text.pop_back();
  }
  return text;
}

class VaultMaster final : public MasterKey {
 public:
  VaultMaster(VaultKey key, const Secret& token)
      : key_(std::move(key)), token_header_(Secret::joined({"X-Vault-Token: ", token.view(), {"\0", 1}})) {
    static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
    if (started != CURLE_OK) throw MasterKeyError("libcurl could not start");
    key_.address = checked_address(key_.address);
    while (key_.mount.ends_with('/')) key_.mount.pop_back();
    check_name("mount", key_.mount, "-_./");
    check_name("key name", key_.key, "-_.");
    if (!key_.name_space.empty()) check_name("namespace", key_.name_space, "-_./");
    const std::string_view text = token.view();
    if (text.empty() || !std::all_of(text.begin(), text.end(), is_printable)) {
      throw MasterKeyError("the Vault token is empty, or holds a line break or another stray character");
    }
  }

  std::string_view provider() const override { return "vault"; }

  std::string wrap(std::string_view key) override {
    return text_in(post("encrypt/" + key_.key, {{"plaintext", to_base64(key)}}), "ciphertext");
  }

  Secret unwrap(std::string_view wrapped) override {
    std::string encoded = text_in(post("decrypt/" + key_.key, {{"ciphertext", wrapped}}), "plaintext");
    std::optional<std::string> key = from_base64(Secret::take(encoded).view());
    if (!key) fail("answered with a key that is not base64");
    return Secret::take(*key);
  }

  void rotate() { post("keys/" + key_.key + "/rotate", {}); }

 private:
  [[noreturn]] void fail(const std::string& fault) const {
    throw MasterKeyError(fmt::format("Vault at {} {}", key_.address, fault));
  }

  std::string text_in(const json::value& answer, std::string_view key) const {
    const json::value* text = member(member(&answer, "data"), key);
    if (text == nullptr || !text->is_string()) fail("did not answer as a transit engine does");
    return std::string(text->get_string());
  }

  json::value post(const std::string& operation, const json::object& body) {
    const std::string path = key_.mount + "/" + operation;
    std::string request = json::serialize(body);
    std::string text;
    const long status = send(path, Secret::take(request).view(), text);
    json::error_code ignored;  // it leaves a null value
    json::value answer = json::parse(Secret::take(text).view(), ignored);
    if (status / 100 != 2) fail(fmt::format("refused {} with status {}{}", path, status, errors_in(answer)));
    return answer;
  }

  // Redirects are not followed, since they would take the token to another host.
  long send(const std::string& path, std::string_view body, std::string& answer) {
    std::string name_space = "X-Vault-Namespace: " + key_.name_space;  // libcurl leaves out an empty one
    std::string type = "Content-Type: application/json";
    curl_slist third{type.data(), nullptr};
    curl_slist second{name_space.data(), &third};
    curl_slist headers{token_header_.data(), &second};
    std::array<char, CURL_ERROR_SIZE> detail{};
    const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl(curl_easy_init(), curl_easy_cleanup);
    const auto set = [&curl](CURLoption option, auto value) {
      if (curl_easy_setopt(curl.get(), option, value) != CURLE_OK) throw MasterKeyError("libcurl failed");
    };
    set(CURLOPT_URL, fmt::format("{}/v1/{}", key_.address, path).c_str());
    set(CURLOPT_HTTPHEADER, &headers);
    set(CURLOPT_POSTFIELDS, body.data());
    set(CURLOPT_POSTFIELDSIZE, static_cast<long>(body.size()));
    set(CURLOPT_WRITEFUNCTION, collect);
    set(CURLOPT_WRITEDATA, &answer);
    set(CURLOPT_ERRORBUFFER, detail.data());
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_CONNECTTIMEOUT, connect_seconds);
    set(CURLOPT_TIMEOUT, call_seconds);
    set(CURLOPT_PROXY, "");  // or http_proxy could carry a call for loopback off the host, in the clear
    if (!key_.ca_file.empty()) {
      set(CURLOPT_CAINFO, key_.ca_file.c_str());
      set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
    }
    if (const CURLcode result = curl_easy_perform(curl.get()); result != CURLE_OK) {
      fail(fmt::format("can't be reached: {}",
                       detail[0] != '\0' ? detail.data() : curl_easy_strerror(result)));
    }
    long status = 0;
    curl_easy_getinfo(curl.get(), CURLINFO_RESPONSE_CODE, &status);
    return status;
  }

  VaultKey key_;
  Secret token_header_;
};

}  // namespace

std::unique_ptr<MasterKey> vault_master(const VaultKey& key, const Secret& token) {
  return std::make_unique<VaultMaster>(key, token);
}

void rotate_vault_key(const VaultKey& key, const Secret& token) { VaultMaster(key, token).rotate(); }

}  // namespace trias::crypto
