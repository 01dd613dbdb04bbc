// One level of the packed integers of docs/spec/hyperframes.md, in one pass. codecs/best/integers.py has its plain twin.
#pragma once

#include <cstddef>
#include <cstdint>

namespace levels {

// Fills `symbols`, and `rest` with what each value that overflows its symbol has left. Returns how many do.
template <typename T, unsigned kBits>
size_t split_as(const T* values, size_t count, uint8_t* symbols, T* rest) {
  constexpr T kTop = (1 << kBits) - 1;
  constexpr size_t kGroup = 8 / kBits;
  size_t kept = 0, n = 0;
  auto symbol = [&](T value) -> unsigned {
    rest[kept] = value - kTop, kept += value >= kTop;
    return value < kTop ? value : kTop;
  };
  for (; n + kGroup <= count; n += kGroup) {
    unsigned byte = 0;
    T any = kBits > 1;
#pragma GCC unroll 8
    for (size_t k = 0; k < kGroup; ++k) any |= values[n + k];
    if (any) {  // single bits are for series that are mostly zero
#pragma GCC unroll 8
      for (size_t k = 0; k < kGroup; ++k) byte |= symbol(values[n + k]) << k * kBits;
    }
    *symbols++ = byte;
  }
  if (n < count) *symbols = 0;
  for (size_t k = 0; n + k < count; ++k) *symbols |= symbol(values[n + k]) << k * kBits;
  return kept;
}

template <typename T>
size_t split(unsigned bits, const void* values, size_t count, uint8_t* symbols, void* rest) {
  auto work = bits == 1 ? split_as<T, 1> : bits == 2 ? split_as<T, 2> : bits == 4 ? split_as<T, 4> : split_as<T, 8>;
  return work(static_cast<const T*>(values), count, symbols, static_cast<T*>(rest));
}

}  // namespace levels
