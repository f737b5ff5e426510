#include "backend/platform.hpp"

#include "core/format.hpp"

namespace outlive::detail {

std::string uuid_text(const Identity& identity) {
  std::string written;
  for (std::size_t i = 0; i < identity.size(); ++i) {
    if (i == 4 || i == 6 || i == 8 || i == 10) written += '-';
    written += text("{:02x}", static_cast<unsigned>(static_cast<unsigned char>(identity[i])));
  }
  return written;
}

}  // namespace outlive::detail
