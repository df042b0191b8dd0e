// libpq checks the rules before it normalizes, where the RFC and ICU check them after. So ICU's profile is
// asked about one character at a time, and the whole is normalized last.
#include "proxy/wire/saslprep.hpp"

#include <unicode/normalizer2.h>
#include <unicode/uchar.h>
#include <unicode/unistr.h>
#include <unicode/usprep.h>

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <vector>

namespace trias::wire {
namespace {

using Characters = std::vector<UChar32>;

constexpr UChar32 zero_width_space = 0x200B;

void require(UErrorCode status) {
  if (U_FAILURE(status) != 0)
    throw std::runtime_error(std::string("SASLprep failed: ") + u_errorName(status));
}

enum class Treatment { keep, drop, prohibit };

Treatment treatment_of(const UStringPrepProfile* profile, UChar32 character) {
  if (character == 0x0340 || character == 0x0341) return Treatment::prohibit;  // ICU normalizes these away
  const icu::UnicodeString alone(character);
  UChar prepared[32];
  UErrorCode status = U_ZERO_ERROR;
  const int length = usprep_prepare(profile, alone.getBuffer(), alone.length(), prepared, std::size(prepared),
                                    USPREP_DEFAULT, nullptr, &status);
  if (status == U_STRINGPREP_PROHIBITED_ERROR || status == U_STRINGPREP_UNASSIGNED_ERROR) {
    return Treatment::prohibit;
  }
  if (status == U_STRINGPREP_CHECK_BIDI_ERROR) return Treatment::keep;  // direction is judged on the whole
  require(status);
  return length == 0 ? Treatment::drop : Treatment::keep;
}

// Bytes that are not UTF-8 decode to U+FFFD, which is prohibited.
std::optional<Characters> map_characters(std::string_view password) {
  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalUStringPrepProfilePointer profile(usprep_openByType(USPREP_RFC4013_SASLPREP, &status));
  require(status);
  const auto text = icu::UnicodeString::fromUTF8(password);
  Characters mapped;
  for (int at = 0; at < text.length(); at = text.moveIndex32(at, 1)) {
    UChar32 character = text.char32At(at);
    if (character == zero_width_space || u_charType(character) == U_SPACE_SEPARATOR) character = ' ';
    const Treatment treatment = treatment_of(profile.getAlias(), character);
    if (treatment == Treatment::prohibit) return std::nullopt;
    if (treatment == Treatment::keep) mapped.push_back(character);
  }
  return mapped;
}

bool right_to_left(UChar32 character) {
  const UCharDirection direction = u_charDirection(character);
  return direction == U_RIGHT_TO_LEFT || direction == U_RIGHT_TO_LEFT_ARABIC;
}

bool directions_agree(const Characters& text) {
  if (std::none_of(text.begin(), text.end(), right_to_left)) return true;
  return right_to_left(text.front()) && right_to_left(text.back()) &&
         std::none_of(text.begin(), text.end(),
                      [](UChar32 each) { return u_charDirection(each) == U_LEFT_TO_RIGHT; });
}

}  // namespace

std::string prepare_password(std::string_view password) {
  if (std::all_of(password.begin(), password.end(), [](unsigned char byte) { return byte < 0x80; })) {
    return std::string(password);
  }
  const auto mapped = map_characters(password);
  if (!mapped || mapped->empty() || !directions_agree(*mapped)) return std::string(password);

  UErrorCode status = U_ZERO_ERROR;
  const icu::Normalizer2* nfkc = icu::Normalizer2::getNFKCInstance(status);
  require(status);
  const auto text = icu::UnicodeString::fromUTF32(mapped->data(), static_cast<int>(mapped->size()));
  std::string prepared;
  nfkc->normalize(text, status).toUTF8String(prepared);
  require(status);
  return prepared;
}

}  // namespace trias::wire
