// What libFuzzer calls. One program holds every target, and TRIAS_FUZZ_TARGET names the one to run.
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "tests/fuzz/target.hpp"

namespace {

const trias::fuzz::Target* chosen_target = nullptr;

}  // namespace

// With no target named, lists them. Otherwise adds the seeds to the corpus, if the last argument is one.
extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  const auto& all = trias::fuzz::targets();
  const char* name = std::getenv("TRIAS_FUZZ_TARGET");
  if (name == nullptr || !all.contains(name)) {
    if (name != nullptr) std::cerr << "there is no target " << name << "; there are:\n";
    for (const auto& target : all) std::cout << target.first << '\n';
    std::exit(name == nullptr ? 0 : 1);
  }
  chosen_target = &all.at(name);
  const std::filesystem::path corpus = (*arguments)[*count - 1];
  if (!std::filesystem::is_directory(corpus)) return 0;
  int number = 0;
  for (const std::string& seed : chosen_target->seeds())
    std::ofstream(corpus / ("seed-" + std::to_string(++number)), std::ios::binary) << seed;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  chosen_target->run(trias::fuzz::Input({reinterpret_cast<const char*>(data), size}));
  return 0;
}
