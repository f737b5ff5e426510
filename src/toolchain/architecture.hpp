#pragma once

#include <span>
#include <string>
#include <string_view>

namespace outlive::detail {

// An option of a compiler's process, followed by a compute capability such as 89 or 120. That
// process replaces it by `architecture_flag`, since only there is it known what NVRTC can target.
inline constexpr std::string_view card_option = "--outlive-card=";

// The `-arch` option for a card. One that is `known` gets all of its own instructions. A newer one
// gets the nearest older architecture, whose cubin or else whose PTX it can run. Throws for a card
// that is older than all.
std::string architecture_flag(int card, std::span<const int> known);

}  // namespace outlive::detail
