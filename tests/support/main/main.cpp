#include <gmock/gmock.h>

#include <new>

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
// A sanitizer's own aborts in place of throwing, whatever its options. Its nothrow form does not.
void* operator new(std::size_t size) {
  if (void* memory = operator new(size, std::nothrow)) return memory;
  throw std::bad_alloc();
}
#endif

int main(int count, char** arguments) {
  testing::InitGoogleMock(&count, arguments);
  return RUN_ALL_TESTS();
}
