#include "proxy/cli/reference.hpp"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

namespace trias::proxy {
namespace {

constexpr const char* page_template =
#include "configs/package/trias.1.in.inc"
    ;
constexpr const char* completion_template =
#include "configs/package/completion.bash.in.inc"
    ;

// What has no group is left out of --help too.
std::vector<const CLI::App*> shown_commands(const CLI::App& command) {
  return command.get_subcommands([](const CLI::App* each) { return !each->get_group().empty(); });
}

std::vector<const CLI::Option*> shown_options(const CLI::App& command) {
  return command.get_options([](const CLI::Option* each) { return !each->get_group().empty(); });
}

std::vector<std::string> spellings(const CLI::Option& option) {
  std::vector<std::string> names;
  for (const std::string& name : option.get_snames()) names.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) names.push_back("--" + name);
  return names;
}

bool takes_value(const CLI::Option& option) { return option.get_expected_min() > 0; }

// CLI11 gives them only as part of the type's name: TEXT:{csv,json}.
std::string choices_of(const CLI::Option& option, std::string_view separator) {
  const std::string type = option.get_type_name();
  const std::size_t start = type.find('{');
  if (start == std::string::npos) return {};
  return absl::StrReplaceAll(type.substr(start + 1, type.find('}') - start - 1),
                             {{",", std::string(separator)}});
}

std::string roff(const std::string& text) {
  return "\\&" + absl::StrReplaceAll(text, {{"\\", "\\e"}, {"-", "\\-"}, {"`", "\\(ga"}, {"'", "\\(aq"}});
}

std::string describe_option(const CLI::Option& option) {
  const std::string choices = choices_of(option, "|");
  const std::string label =
      option.nonpositional()
          ? fmt::format("\\fB{}\\fR {}", roff(fmt::format("{}", fmt::join(spellings(option), ", "))),
                        !takes_value(option) ? "" : roff(choices.empty() ? "VALUE" : choices))
          : fmt::format("\\fI{}\\fR", roff(option.get_single_name()));
  return fmt::format(".TP\n{}\n{}\n", label, roff(option.get_description()));
}

std::string describe_commands(const CLI::App& command, const std::string& path) {
  std::string text;
  for (const CLI::App* inner : shown_commands(command))
    text += describe_commands(*inner, path + " " + inner->get_name());
  if (!text.empty()) return text;
  std::string usage = path;
  for (const CLI::Option* option : shown_options(command)) {
    if (option == command.get_help_ptr()) continue;
    if (!option->nonpositional())
      usage +=
          option->get_required() ? " " + option->get_single_name() : " [" + option->get_single_name() + "]";
    text += describe_option(*option);
  }
  return fmt::format(".SS {}\n{}.\n{}", roff(usage), roff(command.get_description()), text);
}

std::string what_follows(const CLI::App& command, const std::string& path) {
  std::vector<std::string> words;
  std::string table;
  for (const CLI::App* inner : shown_commands(command)) {
    words.push_back(inner->get_name());
    table += what_follows(*inner, path + " " + inner->get_name());
  }
  for (const CLI::Option* option : shown_options(command)) {
    for (const std::string& name : spellings(*option)) {
      words.push_back(name);
      if (takes_value(*option))
        table += fmt::format("    ['{} {}']='{}'\n", path, name, choices_of(*option, " "));
    }
  }
  return fmt::format("    ['{}']='{}'\n{}", path, fmt::join(words, " "), table);
}

}  // namespace

std::string man_page(const CLI::App& app) {
  return absl::StrReplaceAll(
      page_template, {{"%VERSION%", app.version()}, {"%COMMANDS%\n", describe_commands(app, "trias")}});
}

std::string bash_completion(const CLI::App& app) {
  return absl::StrReplaceAll(completion_template, {{"%WORDS%\n", what_follows(app, "trias")}});
}

}  // namespace trias::proxy
