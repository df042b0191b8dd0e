#include "storage/extension/image.hpp"

asm(".pushsection .rodata\n"
    "trias_module_start: .incbin \"" TRIAS_MODULE
    "\"\n"
    "trias_module_end:\n"
    "trias_guards_start: .incbin \"" TRIAS_GUARDS
    "\"\n"
    "trias_guards_end:\n"
    ".popsection");
extern "C" [[gnu::visibility("hidden")]] const char trias_module_start[], trias_module_end[],
    trias_guards_start[], trias_guards_end[];

namespace trias::extension {

std::string_view library_image() { return {trias_module_start, trias_module_end}; }

std::string_view guards_image() { return {trias_guards_start, trias_guards_end}; }

std::string install_script() {
  const std::string types =
#include "storage/extension/types.sql.inc"
      ;
  const std::string operators =
#include "storage/extension/operators.sql.inc"
      ;
  return types + operators +
#include "storage/extension/functions.sql.inc"
      ;
}

}  // namespace trias::extension
