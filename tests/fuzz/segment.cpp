// A segment of the audit log, as verification, the index, searches and reports read it.
#include <boost/json/parse.hpp>

#include "audit/search/indexes.hpp"
#include "audit/search/json.hpp"
#include "audit/search/report.hpp"
#include "audit/search/search.hpp"
#include "audit/verify/segment_check.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/unit/scratch_folder.hpp"

namespace trias::fuzz {
namespace {

// As JSON, with every record in it.
std::string records_in(const std::filesystem::path& folder, std::string_view query = "") {
  audit::Indexes indexes(folder, "index key");
  audit::Report report;
  std::string records;
  const auto visit = [&](const audit::Record& record) {
    const std::string line = to_json(record);
    require(boost::json::parse(line).is_object() && !line.contains('\n'), "a record is one line of JSON");
    records += line;
    return report.add(record);
  };
  run_search({audit::Query::parse(query, 0), visit}, indexes, {1, audit::no_limit});
  report.rows();
  return records;
}

struct GenuineLog {
  GenuineLog() {
    {
      audit::Log log(files / "audit", seed, audit::Start::create,
                     {.clock = [] { return 1'800'000'000'000'000; }});
      const auto open = log.begin({.user = "ada",
                                   .client = "127.0.0.1:5",
                                   .action = "select",
                                   .objects = {"s.t\0", 4},
                                   .statement = "SELECT ?",
                                   .values = "sealed",
                                   .has_transaction = true});
      log.record({.user = "bob", .action = "login"},
                 {.outcome = audit::Outcome::denied, .sqlstate = "28P01"});
      log.finish(open, {.outcome = audit::Outcome::ok, .rows = 3});
      log.settle(open, audit::Fate::committed);
    }
    records = records_in(files / "audit");
    plain = files.read(name);
    audit::pack_segment(files / name);
    packed = files.read(name);
  }

  const ScratchFolder files;
  const std::string name = audit::segment_path("audit", 1);
  const std::string seed = std::string(32, 's');
  const crypto::SigningKey key{seed};
  std::string records;
  std::string plain;
  std::string packed;
};

const GenuineLog& genuine_log() {
  static const GenuineLog log;
  return log;
}

void run_segment(Input input) {
  const GenuineLog& genuine = genuine_log();
  const std::filesystem::path folder = genuine.files / "audit";
  genuine.files.write(genuine.name, std::string(input.rest));
  const audit::SegmentCheck check = audit::check_segment(folder, 1, genuine.key.public_key());
  const std::string records = records_in(folder);
  require(check.fault || !check.is_closed || records == genuine.records, "what verifies is what was written");
  require(records_in(folder, "user=ada outcome=ok object=t").size() <= records.size(), "a condition narrows");
}

Seeds segment_seeds() { return {genuine_log().plain, genuine_log().packed}; }

const bool has_segment = enrol("segment", {run_segment, segment_seeds});

}  // namespace
}  // namespace trias::fuzz
