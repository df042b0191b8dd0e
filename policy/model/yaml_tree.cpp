#include "policy/model/yaml_tree.hpp"

#include <fmt/format.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <sstream>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "policy/model/text.hpp"

namespace trias::policy {
namespace {

using Kind = YamlNode::Kind;
constexpr std::size_t npos = std::string_view::npos;

// The file's text, and the way from a byte offset to a line and a column in characters.
class SourceFile {
 public:
  SourceFile(std::string_view text, std::string_view name) : text_(text), name_(name) {
    if (text.size() > max_policy_bytes)
      fail(Place{}, fmt::format("the file is larger than {} MiB", max_policy_bytes >> 20U));
    constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
    if (text_.starts_with(byte_order_mark)) text_.remove_prefix(byte_order_mark.size());
    for (std::uint32_t i = 0; i < text_.size(); ++i) {
      if (text_[i] == '\n') line_starts_.push_back(i + 1);
      if ((static_cast<unsigned char>(text_[i]) & 0xC0U) == 0x80U) trail_bytes_.push_back(i);
    }
    check_characters();
    check_brackets();
  }

  std::string_view text() const { return text_; }

  Place place(std::size_t offset) const {
    offset = std::min(offset, text_.size());
    const auto line = std::ranges::upper_bound(line_starts_, offset) - line_starts_.begin();
    const std::size_t start = line_starts_[line - 1];
    const auto trailing =
        std::ranges::lower_bound(trail_bytes_, offset) - std::ranges::lower_bound(trail_bytes_, start);
    return {static_cast<int>(line), static_cast<int>(offset - start - trailing + 1)};
  }

  std::string_view line(Place place) const {
    const std::string_view rest = text_.substr(line_starts_[place.line - 1]);
    return rest.substr(0, rest.find('\n'));
  }

  [[noreturn]] void fail(Place place, std::string message, std::string help = {}) const {
    throw PolicyError(name_, {{place, std::move(message), std::move(help)}});
  }

 private:
  // yaml-cpp takes some control characters for the end of the file, and a lone CR for part of a comment.
  void check_characters() const {
    if (const std::size_t bad = find_invalid_utf8(text_); bad != npos) {
      fail(place(bad), "the file isn't valid UTF-8", "save it with the encoding UTF-8");
    }
    for (std::size_t i = 0; i < text_.size(); ++i) {
      const auto byte = static_cast<unsigned char>(text_[i]);
      if (byte >= ' ' || byte == '\t' || byte == '\n' || text_.substr(i, 2) == "\r\n") continue;
      if (byte == '\r')
        fail(place(i), "a line ends in a lone CR", "save the file with LF or CRLF line endings");
      fail(place(i), fmt::format("the file contains the control character U+{:04X}", byte),
           byte == 0 ? "save it with the encoding UTF-8, not UTF-16" : "remove it");
    }
  }

  // yaml-cpp holds every token of a bracketed value in memory before it reports the first.
  void check_brackets() const {
    const std::size_t count =
        std::ranges::count_if(text_, [](char c) { return c == '[' || c == '{' || c == ','; });
    if (count > max_yaml_values)
      fail({}, fmt::format("the file has more than {} brackets and commas", max_yaml_values));
  }

  std::string_view text_;
  std::string_view name_;
  std::vector<std::uint32_t> line_starts_ = {0};
  std::vector<std::uint32_t> trail_bytes_;
};

// Builds from the parser's events, as YAML::Node looks keys up in linear time and sets no limits.
class Builder : public YAML::EventHandler {
 public:
  Builder(const SourceFile& source, std::deque<YamlNode>& nodes) : source_(source), nodes_(nodes) {}

  void OnDocumentStart(const YAML::Mark& mark) override {
    if (nodes_.empty()) return;
    source_.fail(place(mark), "a second YAML document starts here",
                 "a policy is one document: remove any --- or ..., and check the indentation");
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    // The parser's mark for a missing value is wherever the next token is.
    const YamlNode* key = open_.empty() ? nullptr : open_.back().key;
    open(Kind::null, key != nullptr ? key->place : place(mark), "", anchor);
    close();
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    YamlNode& node = open(Kind::text, place(mark), tag, anchor);
    if (value.contains('\0') || find_invalid_utf8(value) != npos) {
      source_.fail(node.place, "an escape in this text gives a NUL or invalid UTF-8",
                   "in single quotes a backslash stands for itself");
    }
    node.text = value;
    node.quoted = tag != "?";
    if (!node.quoted && has_false_space(value)) {
      source_.fail(node.place, "this text has a no-break or zero-width space", "type a plain space instead");
    }
    total_.bytes += value.size();
    close();
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) source_.fail(place(mark), "this alias is inside the value that it names");
    total_.values += found->second.size.values;
    total_.bytes += found->second.size.bytes;
    attach(found->second, place(mark));
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open(Kind::list, place(mark), tag, anchor);
  }
  void OnSequenceEnd() override { close(); }

  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open(Kind::map, place(mark), tag, anchor);
  }
  void OnMapEnd() override {
    apply_merges(*open_.back().node);
    close();
  }

 private:
  struct Size {
    std::size_t values = 0;
    std::size_t bytes = 0;
  };
  struct Finished {
    const YamlNode* node;
    Size size;
    std::size_t height;
  };
  struct Open {
    YamlNode* node;
    YAML::anchor_t anchor;
    Size total_before;
    std::size_t height = 1;
    const YamlNode* key = nullptr;  // that awaits its value
  };

  Place place(const YAML::Mark& mark) const { return source_.place(mark.pos); }

  YamlNode& open(Kind kind, Place where, const std::string& tag, YAML::anchor_t anchor) {
    if (!tag.empty() && tag != "?" && tag != "!" && !tag.starts_with("tag:yaml.org,2002:")) {
      source_.fail(where, fmt::format("YAML reads {} as a tag", shown(tag)),
                   "put text that starts with ! in quotes");
    }
    check_limits(where, 1);
    nodes_.push_back({.kind = kind, .place = where});
    open_.push_back({&nodes_.back(), anchor, total_});
    ++total_.values;
    return nodes_.back();
  }

  void close() {
    const Open last = open_.back();
    open_.pop_back();
    const Size size = {total_.values - last.total_before.values, total_.bytes - last.total_before.bytes};
    const Finished finished = {last.node, size, last.height};
    if (last.anchor != YAML::NullAnchor) anchors_.emplace(last.anchor, finished);
    attach(finished, last.node->place);
  }

  void attach(const Finished& child, Place where) {
    check_limits(where, child.height);
    if (open_.empty()) return;
    Open& parent = open_.back();
    parent.height = std::max(parent.height, child.height + 1);
    if (parent.node->kind == Kind::list) {
      parent.node->items.push_back(child.node);
    } else if (parent.key == nullptr) {
      parent.key = child.node;
    } else {
      parent.node->entries.push_back({std::exchange(parent.key, nullptr), child.node});
    }
  }

  void check_limits(Place where, std::size_t height) const {
    if (open_.size() + height > max_yaml_depth) {
      source_.fail(where, fmt::format("the file nests more than {} deep", max_yaml_depth));
    }
    if (total_.values > max_yaml_values || total_.bytes > max_yaml_text_bytes) {
      source_.fail(
          where, fmt::format("with its aliases expanded, the file has more than {} values or {} MiB of text",
                             max_yaml_values, max_yaml_text_bytes >> 20U));
    }
  }

  // A map's own keys win over merged ones, and an earlier merged map over a later.
  void apply_merges(YamlNode& map) const {
    const auto is_merge = [](const YamlEntry& entry) {
      return entry.key->text == "<<" && !entry.key->quoted;
    };
    const auto merge = std::ranges::find_if(map.entries, is_merge);
    if (merge == map.entries.end()) return;
    const YamlEntry merged = *merge;
    if (std::erase_if(map.entries, is_merge) > 1) {
      source_.fail(merged.key->place, "the key << is repeated", "merge several maps with <<: [*a, *b]");
    }
    std::unordered_set<std::string_view> taken;
    for (const YamlEntry& entry : map.entries) taken.insert(entry.key->text);
    for (const YamlNode* other :
         merged.value->kind == Kind::list ? merged.value->items : std::vector{merged.value}) {
      if (other->kind != Kind::map) source_.fail(merged.key->place, "<< takes a map or a list of maps");
      for (const YamlEntry& entry : other->entries) {
        if (!taken.contains(entry.key->text)) map.entries.push_back(entry);
      }
      for (const YamlEntry& entry : other->entries) taken.insert(entry.key->text);
    }
  }

  const SourceFile& source_;
  std::deque<YamlNode>& nodes_;
  std::vector<Open> open_;
  std::unordered_map<YAML::anchor_t, Finished> anchors_;
  Size total_;
};

[[noreturn]] void explain(const YAML::Exception& error, const SourceFile& source, Place last_read) {
  if (error.msg == YAML::ErrorMsg::EOF_IN_SCALAR) {
    source.fail(last_read, "a quote that opens after this point is never closed");
  }
  const Place place = source.place(error.mark.pos);
  const std::string_view line = source.line(place);
  if (const std::size_t tab = line.find('\t'); tab < line.find_first_not_of(" \t")) {
    source.fail({place.line, static_cast<int>(tab + 1)}, "this line is indented with a tab",
                "YAML indents with spaces");
  }
  std::string help = "check the indentation, the brackets and the quotes, here and just above";
  if (error.msg == YAML::ErrorMsg::MAP_VALUE) {
    help = R"(check the indentation, and put a label or other text with a colon in quotes: "public::hr")";
  } else if (line.contains("\".")) {
    help = R"(put a name that starts with a double quote in single quotes: '"Sales"."Staff"')";
  }
  // YAML often stumbles only a few lines after such a space.
  for (int above = place.line; above > 0 && above > place.line - 10; --above) {
    if (has_false_space(source.line({above}))) {
      help = fmt::format("line {} has a no-break or zero-width space: type a plain space instead", above);
    }
  }
  const bool printable = find_invalid_utf8(error.msg) == npos && !has_control_character(error.msg);
  source.fail(place, "invalid YAML: " + (printable ? error.msg : shown(error.msg)), help);
}

}  // namespace

YamlTree::YamlTree(std::string_view text, std::string_view file) {
  const SourceFile source(text, file);
  // Without a last line that has no line break, yaml-cpp lets an unclosed quote swallow the rest of the file.
  std::istringstream stream(std::string(source.text()) + (source.text().ends_with('\n') ? "#" : "\n#"));
  Builder builder(source, nodes_);
  try {
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const YAML::Exception& error) {
    explain(error, source, nodes_.empty() ? Place{1, 1} : nodes_.back().place);
  }
  if (nodes_.empty()) nodes_.push_back({.place = {1, 1}});
}

}  // namespace trias::policy
