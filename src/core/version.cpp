#include <outlive/version.hpp>

namespace outlive {

std::string_view version() { return OUTLIVE_VERSION; }

}  // namespace outlive
