// Seals what a client sends and opens what it gets, for an engine that has no keys. Calls throw a Refusal.
#pragma once

#include "policy/values/copy_stream.hpp"
#include "proxy/keys/keyring.hpp"
#include "proxy/session/statement.hpp"
#include "proxy/wire/message.hpp"

namespace trias::proxy {

class SealedValues {
 public:
  SealedValues(const KeyStore& keys, std::string pseudonym_key)
      : keyring_(keys), pseudonym_key_(std::move(pseudonym_key)) {}

  // The plan's edits, and one more for each literal.
  policy::Edits seal_literals(const policy::Plan& plan, const policy::Tokens& tokens);
  // Appends the Bind message for the engine.
  void seal_parameters(const Statement& statement, std::string_view bind_body, std::string& out);
  // Appends the DataRow for the client, or on a failure nothing.
  void open_row(const policy::Sealing& sealing, const std::vector<OpenedField>& fields,
                std::string_view row_body, std::string& out);
  policy::CopyStream copy_stream(const policy::Sealing& sealing, bool inward);

  policy::ValueStyle style;

 private:
  void seal(const policy::SealedInput& input, std::string_view value, policy::Format format,
            std::uint32_t source, std::string& out);
  void open(const policy::SealedColumn& column, std::string_view value, policy::Format format,
            std::string& out);

  void append_default(const policy::SealedDefault& constant, std::string& out);

  Keyring keyring_;
  std::string pseudonym_key_;
  std::string sealed_;  // scratch
  std::string plaintext_;
};

}  // namespace trias::proxy
