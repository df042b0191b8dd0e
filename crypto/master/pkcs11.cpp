// A master key that stays inside a PKCS#11 token.
#include <dlfcn.h>
#include <fmt/format.h>
#include <p11-kit/pkcs11.h>

#include <array>
#include <mutex>
#include <vector>

#include "crypto/ciphers.hpp"
#include "crypto/master/master_key.hpp"
#include "crypto/primitives.hpp"

namespace trias::crypto {
namespace {

constexpr char wrapped_format = 1;
constexpr std::size_t id_size = 16;
constexpr std::size_t header_size = 1 + id_size + gcm_nonce_size;

// PKCS#11 has no const.
CK_BYTE* bytes(std::string_view text) { return reinterpret_cast<CK_BYTE*>(const_cast<char*>(text.data())); }

void check(CK_RV result, std::string_view doing) {
  if (result == CKR_OK) return;
  if (result == CKR_PIN_INCORRECT || result == CKR_PIN_LEN_RANGE || result == CKR_PIN_INVALID) {
    throw MasterKeyError("the PKCS#11 PIN is wrong");
  }
  if (result == CKR_PIN_LOCKED || result == CKR_PIN_EXPIRED) {
    throw MasterKeyError("the PKCS#11 PIN is locked or has expired");
  }
  throw MasterKeyError(fmt::format("the PKCS#11 module could not {}: error {:#x}", doing, result));
}

// A module is initialised once for the whole process, so its users take turns.
class Module {
 public:
  explicit Module(const std::string& path) : turn_(mutex) {
    if (!path.starts_with('/')) throw MasterKeyError("the PKCS#11 module must be an absolute path");
    // It stays mapped: many modules leave exit handlers behind.
    void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) throw MasterKeyError(fmt::format("can't load the PKCS#11 module {}", dlerror()));
    const auto list = reinterpret_cast<CK_C_GetFunctionList>(dlsym(library, "C_GetFunctionList"));
    if (list == nullptr || list(&functions_) != CKR_OK) {
      throw MasterKeyError(fmt::format("{} is not a PKCS#11 module", path));
    }
    CK_C_INITIALIZE_ARGS arguments{};
    arguments.flags = CKF_OS_LOCKING_OK;
    check(functions_->C_Initialize(&arguments), "start (check its own configuration)");
  }
  ~Module() { functions_->C_Finalize(nullptr); }  // which also ends its sessions

  const CK_FUNCTION_LIST* operator->() const { return functions_; }

 private:
  static inline std::mutex mutex;
  std::lock_guard<std::mutex> turn_;
  CK_FUNCTION_LIST* functions_ = nullptr;
};

class Session {
 public:
  Session(const TokenKey& key, const Secret& pin, CK_FLAGS flags) : module_(key.module), key_(key) {
    check(module_->C_OpenSession(find_slot(), CKF_SERIAL_SESSION | flags, nullptr, nullptr, &handle_),
          "open a session");
    check(module_->C_Login(handle_, CKU_USER, bytes(pin.view()), pin.size()), "log in");
  }

  CK_OBJECT_HANDLE generate_key(std::string_view id) {
    CK_BBOOL yes = CK_TRUE;
    CK_BBOOL no = CK_FALSE;
    CK_ULONG size = key_size(Cipher::aes);
    std::vector<CK_ATTRIBUTE> attributes = identity(id);
    attributes.push_back({CKA_VALUE_LEN, &size, sizeof size});
    for (const CK_ATTRIBUTE_TYPE type : {CKA_TOKEN, CKA_PRIVATE, CKA_SENSITIVE, CKA_ENCRYPT, CKA_DECRYPT}) {
      attributes.push_back({type, &yes, sizeof yes});
    }
    attributes.push_back({CKA_EXTRACTABLE, &no, sizeof no});
    CK_MECHANISM mechanism{CKM_AES_KEY_GEN, nullptr, 0};
    CK_OBJECT_HANDLE key = 0;
    check(module_->C_GenerateKey(handle_, &mechanism, attributes.data(), attributes.size(), &key),
          "generate an AES-256 key");
    return key;
  }

  CK_OBJECT_HANDLE find_key(std::string_view id) {
    std::vector<CK_ATTRIBUTE> attributes = identity(id);
    CK_OBJECT_HANDLE key = 0;
    CK_ULONG count = 0;
    check(module_->C_FindObjectsInit(handle_, attributes.data(), attributes.size()), "search for the key");
    check(module_->C_FindObjects(handle_, &key, 1, &count), "search for the key");
    check(module_->C_FindObjectsFinal(handle_), "search for the key");
    if (count == 1) return key;
    throw MasterKeyError(fmt::format(R"(the PKCS#11 token "{}" has no key with the label "{}" and the id {})",
                                     key_.token, key_.key, to_hex(id)));
  }

  // Some tokens choose the nonce themselves, and write it over ours.
  std::string encrypt(CK_OBJECT_HANDLE key, std::string& nonce, std::string_view text) {
    CK_GCM_PARAMS parameters = gcm_parameters(nonce);
    CK_MECHANISM mechanism{CKM_AES_GCM, &parameters, sizeof parameters};
    std::string out(text.size() + tag_size + block_size, '\0');
    CK_ULONG size = out.size();
    check(module_->C_EncryptInit(handle_, &mechanism, key), "encrypt with AES-GCM");
    check(module_->C_Encrypt(handle_, bytes(text), text.size(), bytes(out), &size), "encrypt with AES-GCM");
    return out.substr(0, size);
  }

  Secret decrypt(CK_OBJECT_HANDLE key, std::string_view nonce, std::string_view text) {
    CK_GCM_PARAMS parameters = gcm_parameters(nonce);
    CK_MECHANISM mechanism{CKM_AES_GCM, &parameters, sizeof parameters};
    Secret out(text.size());
    CK_ULONG size = out.size();
    check(module_->C_DecryptInit(handle_, &mechanism, key), "decrypt with AES-GCM");
    check(module_->C_Decrypt(handle_, bytes(text), text.size(), bytes(out.view()), &size),
          "decrypt the wrapped key (it is damaged, or the token holds the wrong key)");
    return Secret(out.view().substr(0, size));
  }

 private:
  static CK_GCM_PARAMS gcm_parameters(std::string_view nonce) {
    return {bytes(nonce), nonce.size(), nonce.size() * 8, nullptr, 0, tag_size * 8};
  }

  std::vector<CK_ATTRIBUTE> identity(std::string_view id) {
    return {{CKA_CLASS, &key_class_, sizeof key_class_},
            {CKA_LABEL, bytes(key_.key), key_.key.size()},
            {CKA_ID, bytes(id), id.size()}};
  }

  // Trying the PIN on a namesake could lock that token.
  CK_SLOT_ID find_slot() {
    CK_ULONG count = 0;
    check(module_->C_GetSlotList(CK_TRUE, nullptr, &count), "list its tokens");
    std::vector<CK_SLOT_ID> slots(count);
    check(module_->C_GetSlotList(CK_TRUE, slots.data(), &count), "list its tokens");
    slots.resize(count);
    std::erase_if(slots, [this](CK_SLOT_ID slot) {
      CK_TOKEN_INFO token{};
      if (module_->C_GetTokenInfo(slot, &token) != CKR_OK) return true;
      const std::string_view label(reinterpret_cast<const char*>(token.label), sizeof token.label);
      return (token.flags & CKF_TOKEN_INITIALIZED) == 0 ||
             label.substr(0, label.find_last_not_of(' ') + 1) != key_.token;
    });
    if (slots.size() == 1) return slots[0];
    throw MasterKeyError(fmt::format(R"(the PKCS#11 module has {} token with the label "{}")",
                                     slots.empty() ? "no" : "more than one", key_.token));
  }

  Module module_;
  const TokenKey& key_;
  CK_OBJECT_CLASS key_class_ = CKO_SECRET_KEY;
  CK_SESSION_HANDLE handle_ = 0;
};

class TokenMaster final : public MasterKey {
 public:
  TokenMaster(TokenKey key, Secret pin) : key_(std::move(key)), pin_(std::move(pin)) {}

  std::string_view provider() const override { return "pkcs11"; }

  std::string wrap(std::string_view key) override {
    Session session(key_, pin_, CKF_RW_SESSION);
    const std::string id = random_bytes(id_size);
    std::string nonce = random_bytes(gcm_nonce_size);
    const std::string ciphertext = session.encrypt(session.generate_key(id), nonce, key);
    return wrapped_format + id + nonce + ciphertext;
  }

  Secret unwrap(std::string_view wrapped) override {
    if (wrapped.size() < header_size + tag_size || wrapped[0] != wrapped_format) {
      throw MasterKeyError("the wrapped key is damaged, or was written by a newer Trias");
    }
    Session session(key_, pin_, 0);
    return session.decrypt(session.find_key(wrapped.substr(1, id_size)),
                           wrapped.substr(1 + id_size, gcm_nonce_size), wrapped.substr(header_size));
  }

 private:
  TokenKey key_;
  Secret pin_;
};

}  // namespace

std::unique_ptr<MasterKey> pkcs11_master(TokenKey key, Secret pin) {
  if (pin.size() == 0) throw MasterKeyError("the PKCS#11 PIN is empty");
  return std::make_unique<TokenMaster>(std::move(key), std::move(pin));
}

}  // namespace trias::crypto
