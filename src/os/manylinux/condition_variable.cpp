// cmake/Manylinux.cmake sends each call of std::condition_variable::wait here, and this passes it
// to the version that every libstdc++ has. The newer one differs only in that a waiting thread can
// be cancelled, and we cancel none.

#define OUTLIVE_WAIT "_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE"

extern "C" {
void outlive_older_wait(void* condition, void* lock);
void outlive_wrapped_wait(void* condition, void* lock) asm("__wrap_" OUTLIVE_WAIT);
}
asm(".symver outlive_older_wait," OUTLIVE_WAIT "@GLIBCXX_3.4.11");

void outlive_wrapped_wait(void* condition, void* lock) { outlive_older_wait(condition, lock); }
