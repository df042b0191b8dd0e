#include "audit/verify/export.hpp"

#include <fmt/format.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <charconv>

#include "audit/search/json.hpp"
#include "crypto/primitives.hpp"

namespace trias::audit {
namespace {

constexpr std::string_view context = "trias audit export 1\n";
constexpr std::string_view record_start = R"({"seq":)";
constexpr std::string_view chain_key = R"(,"chain":")";
constexpr std::string_view signature_key = R"(,"signature":")";
constexpr std::size_t shown_chain_bytes = 16;
constexpr std::size_t max_line_bytes = 4 << 20;  // the longest record, with every byte escaped

std::string chain_member(const crypto::HashChain& chain) {
  return fmt::format("{}{}\"", chain_key, crypto::to_hex(chain.view().substr(0, shown_chain_bytes)));
}

std::string message_for(const crypto::HashChain& chain) { return std::string(context).append(chain.view()); }

std::uint64_t sequence_in(std::string_view line) {
  std::uint64_t sequence = 0;
  if (line.starts_with(record_start))
    std::from_chars(line.data() + record_start.size(), line.data() + line.size(), sequence);
  return sequence;
}

class ExportChecker {
 public:
  explicit ExportChecker(std::string_view public_key) : public_key_(public_key) {}

  // `line` has no line break. False after a fault.
  bool add(std::string_view line) {
    ++line_number_;
    if (is_signed_) return report(sequence_in(line), "follows the signature");
    const std::size_t split = std::min(line.rfind(chain_key), line.size());
    chain_.add(line.substr(0, split));
    std::string_view rest = line.substr(split);
    const std::string member = chain_member(chain_);
    if (rest.empty())
      return report(sequence_in(line), "has no chain: it is not from `trias audit export --format jsonl`");
    if (!rest.starts_with(member)) return report_break(sequence_in(line));
    rest.remove_prefix(member.size());
    if (rest.ends_with('\r'))
      return report(sequence_in(line), "ends in a carriage return: the file was converted");
    if (rest != "}" && !check_signature(line, rest)) return false;
    if (!line.starts_with(record_start)) return true;
    result.last_sequence = sequence_in(line);
    if (result.records++ == 0) result.first_sequence = result.last_sequence;
    return true;
  }

  void finish(bool has_leftover) {
    ++line_number_;
    if (has_leftover) {
      report(result.last_sequence + 1,
             is_signed_ ? "follows the signature" : "is cut short, or longer than any record");
    } else if (!is_signed_) {
      report(result.last_sequence + 1,
             "is missing: the export ends with no signature, so it was cut or never signed");
    }
  }

  Verification result;

 private:
  bool check_signature(std::string_view line, std::string_view rest) {
    if (!rest.starts_with(signature_key) || !rest.ends_with("\"}"))
      return report(sequence_in(line), "was altered after its chain");
    rest.remove_prefix(signature_key.size());
    const std::string signature = crypto::from_base64(rest.substr(0, rest.size() - 2)).value_or("");
    is_signed_ = crypto::is_signed(message_for(chain_), signature, public_key_);
    if (!is_signed_) {
      return report(
          result.records > 0 ? result.first_sequence : sequence_in(line),
          "has a signature that does not hold: the export was rewritten, or the key is another log's");
    }
    result.notes.push_back("The export is of " +
                           boost::json::serialize(boost::json::parse(line).at("export")));
    return true;
  }

  // A line that is gone can't say which record it was, but it came after the last good one.
  bool report_break(std::uint64_t sequence) {
    const bool is_next = result.records == 0 || sequence == result.last_sequence + 1;
    return report(
        is_next ? sequence : result.last_sequence + 1,
        fmt::format("(record {}) was altered or moved, or what came before it was removed", sequence));
  }

  bool report(std::uint64_t record, std::string_view text) {
    result.faults.push_back({record, fmt::format("line {} {}", line_number_, text)});
    return false;
  }

  std::string_view public_key_;
  crypto::HashChain chain_;
  std::uint64_t line_number_ = 0;
  bool is_signed_ = false;
};

}  // namespace

void ExportWriter::append_held(std::string& out) {
  chain_.add(held_);
  out.append(held_).append(chain_member(chain_));
  held_.clear();
}

void ExportWriter::add(const Record& record, std::string& out) {
  if (records_++ > 0) {
    append_held(out);
    out += "}\n";
  }
  append_json(held_, record);
  held_.pop_back();
}

void ExportWriter::finish(std::string_view query, Time time, const crypto::SigningKey* key,
                          std::string& out) {
  held_ += fmt::format(R"({}"export":{{"version":1,"time":"{}","records":{},"query":)",
                       records_ > 0 ? ',' : '{', format_time(time), records_);
  append_json_text(held_, query);
  held_ += '}';
  append_held(out);
  if (key != nullptr)
    out.append(signature_key).append(crypto::to_base64(key->sign(message_for(chain_)))) += '"';
  out += "}\n";
}

Verification verify_export(std::istream& lines, std::string_view public_key) {
  ExportChecker checker(public_key);
  std::string line(max_line_bytes, '\0');
  while (lines.getline(line.data(), max_line_bytes) && !lines.eof()) {
    if (!checker.add(std::string_view(line).substr(0, lines.gcount() - 1))) return checker.result;
  }
  checker.finish(lines.gcount() > 0);
  return checker.result;
}

}  // namespace trias::audit
