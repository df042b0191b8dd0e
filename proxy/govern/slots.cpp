#include "proxy/govern/slots.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "policy/catalog/encryption.hpp"
#include "policy/decide/plan.hpp"
#include "policy/install/slots.hpp"
#include "policy/refusal.hpp"
#include "policy/values/widening.hpp"
#include "proxy/convert/courtesy.hpp"
#include "proxy/keys/extension.hpp"
#include "proxy/keys/keyring.hpp"

namespace trias::proxy {
namespace {

using policy::Format;
using Form = ColumnChange::Form;

bool fits(const policy::Catalog& catalog, const Misfit& column, const KeyStore& keys) {
  const policy::Encryption* wanted = column.encryption();
  const policy::Slot* slot = column.column->slot;
  if (wanted == nullptr || slot == nullptr) return wanted == nullptr && slot == nullptr;
  const std::vector<crypto::ColumnKey> versions = keys.versions(wanted->key);
  return slot->trusted == catalog.trusts_engine && !versions.empty() && versions.back().id() == slot->key &&
         versions.back().mode() == wanted->mode && versions.back().cipher() == wanted->cipher;
}

bool is_inherited(const policy::Catalog& catalog, const Misfit& column) {
  return std::ranges::any_of(column.table->parents, [&](std::uint32_t oid) {
    const policy::Relation* parent = catalog.find(oid);
    return parent != nullptr && parent->column(column.column->name) != nullptr;
  });
}

std::uint32_t number_in(const std::string& text) { return static_cast<std::uint32_t>(std::stoul(text)); }

// A key of 0 stands for the declared type's own binary form.
auto conversion(const KeyStore& keys, policy::ValueType type, std::uint32_t old_key, std::uint32_t new_key) {
  return [keyring = std::make_shared<Keyring>(keys), type, old_key, new_key](std::string_view value,
                                                                             std::string& out) {
    std::string plaintext;
    if (old_key == 0) plaintext = plaintext_to_store(value, Format::binary, type.oid, type, {});
    if (old_key != 0) keyring->open(old_key, value, plaintext);
    if (new_key == 0) append_value(out, plaintext, type, Format::binary, {});
    if (new_key != 0) keyring->seal(new_key, plaintext, out);
  };
}

}  // namespace

std::vector<Misfit> find_misfits(const policy::Catalog& catalog, const KeyStore& keys, bool with_strays) {
  std::vector<Misfit> misfits;
  for (const auto& [oid, table] : catalog.by_oid) {
    if (table->kind != 'r' && table->kind != 'p') continue;
    for (const policy::Column& column : table->columns) {
      if (column.is_stray && !with_strays) continue;
      const Misfit misfit{table, &column};
      if (!fits(catalog, misfit, keys) && !is_inherited(catalog, misfit)) misfits.push_back(misfit);
    }
  }
  return misfits;
}

bool encrypts(const std::vector<const policy::TableRule*>& rules) {
  return std::ranges::any_of(rules, [](const policy::TableRule* table) {
    return std::ranges::any_of(table->columns,
                               [](const policy::ColumnRule& column) { return column.encrypt.has_value(); });
  });
}

ColumnChange outline_change(const policy::Catalog& catalog, const Misfit& misfit) {
  ColumnChange change{.table = misfit.table->oid,
                      .column = misfit.column->name,
                      .declared = misfit.column->type,
                      .form = Form::plain};
  if (const policy::Encryption* wanted = misfit.encryption()) {
    const bool compares =
        policy::allows_equality(*misfit.column, wanted->mode == crypto::Mode::deterministic);
    change.form = catalog.trusts_engine ? Form::open_to_engine
                  : compares            ? Form::deterministic
                                        : Form::randomized;
  }
  return change;
}

void rehearse_misfits(ControlConnection& connection, const std::vector<Misfit>& misfits,
                      std::vector<ColumnChange> outlines) {
  if (std::ranges::any_of(misfits, [](const Misfit& each) { return each.column->is_opaque(); })) return;
  const auto key = crypto::ColumnKey::generate(1, crypto::Mode::randomized, crypto::Cipher::aes);
  convert::as_trial(connection, [&] {
    for (std::size_t index = 0; index < misfits.size(); ++index) {
      const policy::Column& column = *misfits[index].column;
      std::string& type = outlines[index].type = column.type;
      if (misfits[index].encryption() != nullptr)
        type = policy::slot_type(std::stoi(
            connection.run(policy::find_slot_script(column.value_type, {}, key, true)).at(0).at(0)));
      if (!column.collation.empty()) type += " COLLATE " + column.collation;
    }
    rehearse(connection, outlines);
  });
}

void Slots::check_keys() {
  if (connection_.run("SELECT to_regclass('trias_private.slots')").at(0).at(0).empty()) return;
  for (const auto& row :
       connection_.run("SELECT DISTINCT key_id, key_check, current_database() FROM trias_private.slots WHERE "
                       "EXISTS (SELECT FROM pg_depend "
                       "WHERE refclassid = 'pg_type'::regclass AND classid = 'pg_class'::regclass "
                       "AND refobjid = to_regtype('trias_private.slot_' || id))")) {
    const std::optional<crypto::ColumnKey> key = keys_.find(number_in(row[0]));
    if (key && policy::key_check(*key) == row[1]) continue;
    throw EngineError("F0000",
                      fmt::format("database {} has columns sealed under key {}, which keys/keys.db lacks: it "
                                  "is an older copy or another server's, so restore this server's latest",
                                  row[2], row[0]));
  }
}

void Slots::deliver_keys() {
  std::vector<EngineSlot> slots;
  std::vector<crypto::ColumnKey> keys;
  for (const auto& row :
       connection_.run("SELECT id, typmod, key_id, key_check FROM trias_private.slots WHERE trusted")) {
    std::optional<crypto::ColumnKey> key = keys_.find(number_in(row[2]));
    if (!key || policy::key_check(*key) != row[3]) continue;  // no column uses it, as check_keys found
    slots.push_back({std::stoi(row[0]), std::stoi(row[1]), key->id()});
    keys.push_back(std::move(*key));
  }
  if (slots.empty()) return;
  connection_.run("BEGIN");
  install_extension(connection_);
  proxy::deliver_keys(connection_, slots, keys);
  connection_.run("COMMIT");
}

int Slots::find(policy::ValueType type, const std::string& collation, const crypto::ColumnKey& key,
                bool trusted) {
  // One at a time, so that both ends of a join get the same slot.
  connection_.run("BEGIN; LOCK trias_private.slots IN SHARE ROW EXCLUSIVE MODE");
  if (trusted) install_extension(connection_);
  const int id =
      std::stoi(connection_.run(policy::find_slot_script(type, collation, key, trusted)).at(0).at(0));
  connection_.run("COMMIT");
  if (trusted) deliver_keys();
  return id;
}

int Slots::find(const policy::NewType& wanted, std::uint32_t key) {
  connection_.run(fmt::format("BEGIN; CREATE TEMP TABLE probe (c {})", wanted.sql));
  const auto row = connection_
                       .run(
                           "SELECT atttypid, atttypmod FROM pg_attribute WHERE attrelid = "
                           "'pg_temp.probe'::regclass AND attnum = 1")
                       .at(0);
  connection_.run("ROLLBACK");
  if (!policy::can_be_sealed(number_in(row[0])))
    throw policy::unsupported("an encrypted column can't have this type",
                              "Have the security administrator take `encrypt` off it first.");
  const policy::ValueType type{number_in(row[0]), std::stoi(row[1])};
  if (wanted.must_widen && !policy::widens(*wanted.must_widen, type)) {
    throw policy::unsupported(
        fmt::format("{} is encrypted, and the engine has no key, so its type can only be widened",
                    wanted.column),
        "Give it a greater length, a greater precision at the same scale, or a larger integer type.");
  }
  return find(type, {}, key_numbered(keys_, key), !wanted.must_widen);
}

ColumnChange Slots::change_for(const policy::Catalog& catalog, const Misfit& misfit, int* slot) {
  const policy::Column& column = *misfit.column;
  ColumnChange change = outline_change(catalog, misfit);
  change.type = column.type;
  std::uint32_t new_key = 0;
  if (const policy::Encryption* wanted = misfit.encryption()) {
    const crypto::ColumnKey key = keys_.current(wanted->key, wanted->mode, wanted->cipher);
    const int id = find(column.value_type, column.collation, key, catalog.trusts_engine);
    if (slot != nullptr) *slot = id;
    change.type = policy::slot_type(id);
    if (!catalog.trusts_engine) new_key = key.id();
  }
  if (new_key == 0 && !column.collation.empty()) change.type += " COLLATE " + column.collation;
  const std::uint32_t old_key = column.is_opaque() ? column.slot->key : 0;
  if (old_key != 0 || new_key != 0) change.convert = conversion(keys_, column.value_type, old_key, new_key);
  return change;
}

}  // namespace trias::proxy
