// The man page and bash's completion, made from the command line's own definition so that they can't drift.
#pragma once

#include <string>

namespace CLI {
class App;
}

namespace trias::proxy {

std::string man_page(const CLI::App& app);
std::string bash_completion(const CLI::App& app);

}  // namespace trias::proxy
