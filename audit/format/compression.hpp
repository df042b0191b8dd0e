// One zstd frame at a time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace trias::audit {

// `quick` leaves out entropy coding, which takes longer to undo than a small block takes to read.
enum class Effort : std::int8_t { none = -100, quick = -1, thorough = 3 };

std::string compress(std::string_view bytes, Effort effort);
// Replaces `bytes`. False if the frame is unsound, or holds more than `limit`.
bool decompress(std::string_view frame, std::size_t limit, std::string& bytes);

}  // namespace trias::audit
