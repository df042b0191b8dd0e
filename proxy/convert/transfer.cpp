#include "proxy/convert/transfer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "proxy/convert/courtesy.hpp"

namespace trias::proxy::convert {
namespace {

constexpr std::uint32_t tid_oid = 27;
constexpr std::size_t most_rows_fetched = 4096;
constexpr std::size_t bytes_wanted_in_fetch = 4 << 20;

// Leaves only plans that go straight to the rows, and so none that could spill values into a temporary file.
const Settings direct_plans{{"enable_seqscan", "off"},
                            {"enable_hashjoin", "off"},
                            {"enable_mergejoin", "off"},
                            {"enable_material", "off"},
                            {"enable_bitmapscan", "off"}};

// The binary form of an array with one dimension.
class BinaryArray {
 public:
  BinaryArray(std::uint32_t element_type, std::size_t size) {
    const std::uint32_t dimensions = 1;
    const std::uint32_t may_hold_nulls = 1;
    const std::uint32_t first_index = 1;
    for (const std::uint32_t field :
         {dimensions, may_hold_nulls, element_type, static_cast<std::uint32_t>(size), first_index})
      add_number(field);
  }

  void add_null() { add_number(UINT32_MAX); }
  void add(std::string_view element) {
    add_number(static_cast<std::uint32_t>(element.size()));
    bytes_ += element;
  }
  std::string take() { return std::move(bytes_); }

 private:
  void add_number(std::uint32_t number) {
    for (int shift = 24; shift >= 0; shift -= 8) bytes_ += static_cast<char>(number >> shift);
  }

  std::string bytes_;
};

// One column of the rows as an array, converted if there is a change.
std::string column_array(const ControlConnection::BinaryRows& rows, std::size_t column, std::uint32_t type,
                         const ColumnChange* change) {
  BinaryArray array(type, rows.size());
  std::string converted;
  for (const auto& row : rows) {
    const std::optional<std::string>& value = row[column];
    if (!value) {
      array.add_null();
    } else if (change == nullptr) {
      array.add(*value);
    } else {
      converted.clear();
      change->convert(*value, converted);
      array.add(converted);
    }
  }
  return array.take();
}

}  // namespace

void pass_through_proxy(ControlConnection& connection, const std::string& query,
                        const std::vector<Passage>& columns, const std::string& store) {
  connection.run("DECLARE trias_convert NO SCROLL CURSOR FOR " + query);
  for (std::size_t wanted = 16;;) {
    const auto rows = connection.query_binary(fmt::format("FETCH {} FROM trias_convert", wanted), {});
    if (rows.empty()) break;
    std::vector<std::string> arrays;
    std::size_t bytes = 0;
    for (const Passage& column : columns) {
      arrays.push_back(column_array(rows, arrays.size(), column.type, column.change));
      bytes += arrays.back().size();
    }
    connection.query_binary(store, arrays);
    wanted = std::clamp<std::size_t>(rows.size() * bytes_wanted_in_fetch / std::max<std::size_t>(bytes, 1), 1,
                                     std::min(wanted * 8, most_rows_fetched));
  }
  connection.run("CLOSE trias_convert");
}

Transfer::Transfer(ControlConnection& connection, const std::vector<ColumnChange>& changes,
                   const std::string& leaf)
    : connection_(connection), leaf_(leaf) {
  const auto names = connection.query(
      "SELECT $1::oid::regclass, trias_private.convert_shadow($1), trias_private.convert_name('log', $1), "
      "EXISTS (SELECT FROM pg_index WHERE indrelid = trias_private.convert_shadow($1) "
      "AND (indexprs IS NOT NULL OR indpred IS NOT NULL))",
      {leaf})[0];
  table_ = names[0];
  shadow_ = names[1];
  log_ = names[2];
  has_owners_code_ = names[3] == "t";
  for (const auto& column : connection.query(
           "SELECT quote_ident(attname), number, format_type(a.atttypid, atttypmod), a.atttypid "
           "FROM pg_attribute a LEFT JOIN trias_private.convert_targets() t ON relid = $1 AND t.attnum = "
           "a.attnum "
           "WHERE attrelid = $2::regclass AND a.attnum > 0 AND NOT attisdropped ORDER BY a.attnum",
           {leaf, shadow_})) {
    const std::string& name = column[0];
    const ColumnChange* change = column[1].empty() ? nullptr : &changes.at(std::stoul(column[1]));
    if (change == nullptr) {
      values_.push_back(name == "trias_convert_place" ? "t.ctid" : "t." + name);
    } else if (change->convert) {
      passing_.push_back({change, name, column[2], static_cast<std::uint32_t>(std::stoul(column[3]))});
      values_.push_back(fmt::format("given.value_{}", passing_.size()));
    } else {
      values_.push_back(fmt::format("CAST(CAST(t.{} AS {}) AS {})", name, change->declared, column[2]));
    }
  }
}

void Transfer::copy(Pages pages) {
  with_settings(connection_, direct_plans, [&] {
    carry(fmt::format("t.ctid >= '({},0)' AND t.ctid < '({},0)'", pages.begin, pages.end));
  });
}

// Deleting first keeps the shadow a part of one state of the table, which no unique index can object to.
std::uint64_t Transfer::replay(Pages uncopied) {
  const std::uint64_t entries = std::stoull(connection_.run("SELECT count(*) FROM " + log_)[0][0]);
  if (entries == 0) return 0;
  const std::string places = fmt::format(
      "ANY (ARRAY(SELECT place FROM (SELECT unnest(ARRAY[was, is_now]) FROM {}) AS logged(place) "
      "WHERE place < '({},0)' OR place >= '({},0)'))",
      log_, uncopied.begin, uncopied.end);
  with_settings(connection_, direct_plans, [&] {
    connection_.run(fmt::format("DELETE FROM {} WHERE trias_convert_place = {}", shadow_, places));
    carry("t.ctid = " + places);
  });
  connection_.run("DELETE FROM " + log_);
  return entries;
}

void Transfer::carry(const std::string& condition) {
  if (passing_.empty()) {
    connection_.run(store_statement(fmt::format("ONLY {} t WHERE {}", table_, condition)));
  } else {
    carry_through_proxy(condition);
  }
}

// Only the changing columns leave the engine. Their new values find the rest of the row by its place.
void Transfer::carry_through_proxy(const std::string& condition) {
  std::string read = "t.ctid";
  std::string given = "unnest($1::tid[]) AS place";
  std::vector<Passage> columns{{tid_oid, nullptr}};
  for (std::size_t index = 0; index < passing_.size(); ++index) {
    columns.push_back({passing_[index].type_oid, passing_[index].change});
    read += ", t." + passing_[index].name;
    given += fmt::format(", unnest(${}::{}[]) AS value_{}", index + 2, passing_[index].type, index + 1);
  }
  const std::string store =
      store_statement(fmt::format("(SELECT {}) given JOIN ONLY {} t ON t.ctid = given.place", given, table_));
  pass_through_proxy(connection_, fmt::format("SELECT {} FROM ONLY {} t WHERE {}", read, table_, condition),
                     columns, store);
}

std::string Transfer::store_statement(const std::string& source) const {
  if (!has_owners_code_)
    return fmt::format("INSERT INTO {} SELECT {} FROM {}", shadow_, fmt::join(values_, ", "), source);
  return fmt::format("SELECT count(trias_private.convert_store_{}(ROW({})::{})) FROM {}", leaf_,
                     fmt::join(values_, ", "), shadow_, source);
}

}  // namespace trias::proxy::convert
