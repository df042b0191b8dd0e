#include "audit/format/compression.hpp"

#include <zstd.h>

#include <memory>
#include <stdexcept>

namespace trias::audit {

std::string compress(std::string_view bytes, Effort effort) {
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                                  ZSTD_freeCCtx);
  std::string frame(ZSTD_compressBound(bytes.size()), '\0');
  const std::size_t size = ZSTD_compressCCtx(context.get(), frame.data(), frame.size(), bytes.data(),
                                             bytes.size(), static_cast<int>(effort));
  if (ZSTD_isError(size) != 0)
    throw std::runtime_error(std::string("zstd failed: ") + ZSTD_getErrorName(size));
  frame.resize(size);
  return frame;
}

bool decompress(std::string_view frame, std::size_t limit, std::string& bytes) {
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                                  ZSTD_freeDCtx);
  const std::uint64_t size = ZSTD_getFrameContentSize(frame.data(), frame.size());
  if (size > limit) return false;  // zstd's codes for failure are larger than any limit
  bytes.resize(size);
  return ZSTD_decompressDCtx(context.get(), bytes.data(), size, frame.data(), frame.size()) == size;
}

}  // namespace trias::audit
