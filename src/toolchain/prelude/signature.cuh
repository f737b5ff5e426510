// Compiled with every kernel, by either compiler. It leaves a description of the kernel's
// parameters in the binary, where toolchain/signature.cpp finds it by its opening words.

namespace outlive_prelude {

using u64 = unsigned long long;

// TypeFacts::Kind.
template <class T, bool = __is_enum(T)>
struct Kind {
  static constexpr u64 value = 0;
};
template <class T>
struct Kind<T, true> : Kind<__underlying_type(T)> {};

#define OUTLIVE_KIND(type, kind)         \
  template <>                            \
  struct Kind<type, false> {             \
    static constexpr u64 value = (kind); \
  };
OUTLIVE_KIND(signed char, 1)
OUTLIVE_KIND(short, 1)
OUTLIVE_KIND(int, 1)
OUTLIVE_KIND(long, 1)
OUTLIVE_KIND(long long, 1)
OUTLIVE_KIND(unsigned char, 2)
OUTLIVE_KIND(unsigned short, 2)
OUTLIVE_KIND(unsigned, 2)
OUTLIVE_KIND(unsigned long, 2)
OUTLIVE_KIND(unsigned long long, 2)
OUTLIVE_KIND(float, 3)
OUTLIVE_KIND(double, 3)
OUTLIVE_KIND(bool, 4)
#undef OUTLIVE_KIND

// Size in bits 0 to 31, alignment in 32 to 47, kind in 48 to 55.
template <class T, class = decltype(sizeof(0))>
struct Facts {
  static constexpr u64 value = u64{1} << 32;  // Incomplete.
};
template <>
struct Facts<void> {
  static constexpr u64 value = u64{1} << 32;
};
template <class T>
struct Facts<T, decltype(sizeof(T))> {
  static constexpr u64 value = sizeof(T) | u64{alignof(T)} << 32 | Kind<T>::value << 48;
};

constexpr u64 pointer = u64{1} << 56;
constexpr u64 to_const = u64{1} << 57;

template <class T>
struct Target {
  static constexpr u64 value = Facts<T>::value;
};
template <class T>
struct Target<const T> {
  static constexpr u64 value = Facts<T>::value | to_const;
};
template <class T>
struct Target<volatile T> : Target<T> {};
template <class T>
struct Target<const volatile T> : Target<const T> {};

template <class T>
struct Word : Facts<T> {};
template <>
struct Word<char> : Facts<signed char> {};  // A number by value, but any bytes behind a pointer.
template <>
struct Word<wchar_t> : Facts<int> {};
#ifdef __cpp_char8_t
template <>
struct Word<char8_t> : Facts<unsigned char> {};
#endif
template <>
struct Word<char16_t> : Facts<unsigned short> {};
template <>
struct Word<char32_t> : Facts<unsigned> {};
template <class T>
struct Word<T*> {
  static constexpr u64 value = Target<T>::value | pointer;
};
template <class T>
struct Word<T* __restrict__> : Word<T*> {};
template <class T>
struct Word<T&> {
  static_assert(sizeof(T*) == 0, "a kernel cannot take a reference");
};

template <class Function>
struct Signature {
  static_assert(sizeof(Function) == 0, "a kernel is a function that returns void");
};
template <class... Parameters>
struct Signature<void (*)(Parameters...)> {
  u64 words[3 + sizeof...(Parameters)] = {0x6576696c74756fa5, 0x5a6e6769735f9d31,
                                          sizeof...(Parameters), Word<Parameters>::value...};
};
template <class... Parameters>
struct Signature<void (*)(Parameters...) noexcept> : Signature<void (*)(Parameters...)> {};

}  // namespace outlive_prelude
