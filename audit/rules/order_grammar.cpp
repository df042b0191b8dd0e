#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <tao/pegtl.hpp>

#include "audit/rules/order.hpp"

namespace trias::audit {
namespace {

namespace peg = tao::pegtl;

struct Gap : peg::star<peg::space> {};
struct Letter : peg::sor<peg::identifier_first, peg::range<'\x80', '\xFF'>> {};
struct NamePart : peg::sor<Letter, peg::digit, peg::one<'$'>> {};
template <typename Text>
struct Keyword : peg::seq<Text, peg::not_at<NamePart>, Gap> {};

struct On : Keyword<TAO_PEGTL_ISTRING("on")> {};
struct By : Keyword<TAO_PEGTL_ISTRING("by")> {};
struct WheneverWord : Keyword<TAO_PEGTL_ISTRING("whenever")> {};
struct ClauseWord : peg::sor<On, By, WheneverWord> {};
struct Comma : peg::seq<peg::one<','>, Gap> {};

struct PlainName : peg::seq<peg::not_at<ClauseWord>, Letter, peg::star<NamePart>> {};
struct QuotedName
    : peg::seq<peg::one<'"'>, peg::plus<peg::sor<peg::two<'"'>, peg::not_one<'"'>>>, peg::one<'"'>> {};
struct TablePart : peg::sor<PlainName, QuotedName> {};
struct User : peg::sor<PlainName, QuotedName> {};
struct Kind : peg::plus<PlainName, Gap> {};

struct Noaudit : Keyword<TAO_PEGTL_ISTRING("noaudit")> {};
struct Verb : peg::sor<Keyword<TAO_PEGTL_ISTRING("audit")>, Noaudit> {};
struct ObjectKind
    : peg::seq<peg::sor<Keyword<TAO_PEGTL_ISTRING("table")>, Keyword<TAO_PEGTL_ISTRING("view")>>,
               peg::at<TablePart>> {};
struct Table
    : peg::seq<peg::must<TablePart>, Gap, peg::rep_max<2, peg::one<'.'>, Gap, peg::must<TablePart>, Gap>> {};
struct OnClause : peg::seq<On, peg::opt<ObjectKind>, Table> {};
struct ByClause : peg::seq<By, peg::list<peg::seq<peg::must<User>, Gap>, Comma>> {};
struct Not : Keyword<TAO_PEGTL_ISTRING("not")> {};
struct Successful : Keyword<TAO_PEGTL_ISTRING("successful")> {};
struct WheneverClause : peg::seq<WheneverWord, peg::opt<Not>, peg::must<Successful>> {};
struct End : peg::seq<peg::star<peg::one<';'>, Gap>, peg::eof> {};
struct Statement
    : peg::seq<Gap, peg::must<Verb>, peg::list<peg::must<Kind>, Comma>,
               peg::sor<peg::seq<OnClause, peg::opt<ByClause>>, peg::opt<ByClause, peg::opt<OnClause>>>,
               peg::opt<WheneverClause>, peg::must<End>> {};

template <typename>
constexpr const char* expected = "AUDIT or NOAUDIT";
template <>
constexpr const char* expected<Kind> = "a kind of statement, such as SELECT or ALL";
template <>
constexpr const char* expected<TablePart> = "a table's name";
template <>
constexpr const char* expected<User> = "an account's name";
template <>
constexpr const char* expected<Successful> = "SUCCESSFUL or NOT SUCCESSFUL";
template <>
constexpr const char* expected<End> = "ON, BY or WHENEVER, each at most once, or the statement's end";

template <typename Part>
struct Control : peg::normal<Part> {
  template <typename Input>
  [[noreturn]] static void raise(const Input& input, Order&) {
    throw OrderError(std::string("syntax error: expected ") + expected<Part>, input.byte());
  }
};

std::string name_in(std::string written) {
  if (written.front() != '"') return boost::algorithm::to_lower_copy(written);
  return boost::algorithm::replace_all_copy(written.substr(1, written.size() - 2), "\"\"", "\"");
}

template <typename Part>
struct Action {
  template <typename Input>
  static void apply(const Input& input, Order& order) {
    if constexpr (std::is_same_v<Part, Noaudit>) {
      order.adds = false;
    } else if constexpr (std::is_same_v<Part, Kind>) {
      const std::optional<std::string> kind = kind_named(input.string_view());
      if (!kind) throw OrderError("this is no kind of statement", input.position().byte, input.string());
      order.kinds.insert(*kind);
    } else if constexpr (std::is_same_v<Part, TablePart>) {
      const TableName before = order.table.value_or(TableName{});
      order.table = {before.schema, before.name, name_in(input.string())};
    } else if constexpr (std::is_same_v<Part, User>) {
      order.users.insert(name_in(input.string()));
    } else if constexpr (std::is_same_v<Part, Not>) {
      order.whenever = Whenever::unsuccessful;
    } else if constexpr (std::is_same_v<Part, Successful>) {
      if (order.whenever == Whenever::always) order.whenever = Whenever::successful;
    }
  }
};

}  // namespace

Order parse_order(std::string_view text) {
  Order order;
  peg::memory_input input(text.data(), text.size(), "");
  peg::parse<Statement, Action, Control>(input, order);
  return order;
}

}  // namespace trias::audit
