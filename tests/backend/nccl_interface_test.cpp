#ifdef OUTLIVE_HAS_CUDA

#include "backend/cuda/nccl_interface.hpp"

#include <gtest/gtest.h>

#include <fstream>

#include "os/process.hpp"
#include "support/system.hpp"

namespace outlive::detail::cuda {
namespace {

std::string interface_with(const std::string& variable, const std::string& file) {
  const test::TemporaryDirectory directory;
  std::ofstream(directory.path() / "nccl.conf") << file;
  const test::ScopedVariable configuration("NCCL_CONF_FILE", directory.path() / "nccl.conf");
  const test::ScopedVariable chosen("NCCL_SOCKET_IFNAME", variable);
  keep_nccl_on_loopback();
  return environment("NCCL_SOCKET_IFNAME");
}

TEST(NcclInterface, IsLoopbackUnlessTheUserHasChosenOne) {
  EXPECT_EQ(interface_with("eth1", ""), "eth1");
  EXPECT_EQ(interface_with("", "NCCL_DEBUG=WARN\nNCCL_SOCKET_IFNAME=eth1\n"), "");
  if (std::filesystem::exists("/etc/nccl.conf")) GTEST_SKIP() << "this machine configures NCCL";
  EXPECT_EQ(interface_with("", "#NCCL_SOCKET_IFNAME=eth1\n"), "=lo");
}

}  // namespace
}  // namespace outlive::detail::cuda

#endif
