// g++ 12 destroys the members of an aggregate temporary twice inside a co_await expression, so
// there no future that comes from one may be awaitable in place.

#include <gtest/gtest.h>

#include <outlive/outlive.hpp>

namespace outlive::test {
namespace {

template <class T>
concept Awaitable = requires { std::declval<T>().operator co_await(); };

TEST(CoAwait, ATemporaryCommandDoesNotCompileWhereItWouldBeDestroyedTwice) {
#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ < 13
  constexpr bool sound = false;
#else
  constexpr bool sound = true;
#endif
  const Device* device = nullptr;
  const Fill named{};
  const auto nothing = [] {};
  EXPECT_EQ(Awaitable<decltype(device->submit(blas::Gemm{}))>, sound);
  EXPECT_EQ(Awaitable<decltype(device->submit(Fill{}).then(nothing))>, sound);
  EXPECT_EQ(Awaitable<decltype(when_all(device->submit(named), device->submit(Fill{})))>, sound);
  EXPECT_EQ(Awaitable<decltype(device->compile({.code = "", .name = ""}))>, sound);

  EXPECT_TRUE(Awaitable<decltype(device->submit(Fill{}))&>);
  EXPECT_TRUE(Awaitable<decltype(device->submit(named, {.exclusive = true}))>);
  EXPECT_TRUE(Awaitable<decltype(device->submit(Job()))>);
}

}  // namespace
}  // namespace outlive::test
