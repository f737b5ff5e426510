#include "codegen/passes.hpp"

#include <cstdio>

#include "codegen/fuse/print.hpp"
#include "os/process.hpp"

namespace outlive::detail::codegen {

Fused run_passes(Lowered lowered) {
  const bool printing = environment("OUTLIVE_PRINT_IR") == "1";
  Fused fused{std::move(lowered)};
  const auto finished = [&](const char* pass) {
    if (printing) std::fputs(text("// After {}\n{}", pass, print(fused)).c_str(), stderr);
  };
  finished("lower");
  fused.roots = find_roots(fused.lowered);
  finished("roots");
  fused.grouping = fuse(fused.ir(), fused.roots);
  finished("groups");
  assign_homes(fused);
  finished("homes");
  reuse_inputs(fused);
  finished("reuse");
  order_stages(fused);
  finished("stages");
  return fused;
}

}  // namespace outlive::detail::codegen
