// One level of the packed integers of docs/spec/hyperframes.md, in one pass. codecs/best/integers.py has its plain twin.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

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

constexpr unsigned kLowByte = 9;  // the level that holds each value's low byte

// The symbols from number 64 * `word` / `bits` on, with zeros past the last of `count`.
inline uint64_t word_at(const uint8_t* symbols, size_t word, unsigned bits, size_t count) {
  uint64_t found = 0;
  const size_t left = count * bits - 64 * word;
  if (left >= 64) return std::memcpy(&found, symbols + 8 * word, 8), found;
  std::memcpy(&found, symbols + 8 * word, (left + 7) / 8);
  return found & ((uint64_t{1} << left) - 1);
}

// The lowest bit of each symbol that is all ones.
inline uint64_t overflows_in(uint64_t word, unsigned bits) {
  if (bits > 1) word &= word >> 1 & 0x5555555555555555;
  if (bits > 2) word &= word >> 2 & 0x1111111111111111;
  if (bits > 4) word &= word >> 4 & 0x0101010101010101;
  return word;
}

inline size_t count_overflows(unsigned bits, const uint8_t* symbols, size_t count) {
  size_t found = 0;
  for (size_t word = 0; 64 * word < count * bits; ++word) {
    found += __builtin_popcountll(overflows_in(word_at(symbols, word, bits, count), bits));
  }
  return found;
}

// Undoes `split_as`. Overflows past the end of `rest` get nothing added.
template <typename T, unsigned kBits>
void join_as(const uint8_t* symbols, size_t count, const T* rest, size_t kept, T* __restrict values) {
  constexpr size_t kGroup = 8 / kBits;
  static constexpr auto kSpread = [] {
    std::array<std::array<T, kGroup>, 256> spread{};
    for (size_t n = 0; n < 256 * kGroup; ++n) {
      spread[n / kGroup][n % kGroup] = n / kGroup >> n % kGroup * kBits & ((1 << kBits) - 1);
    }
    return spread;
  }();
  const size_t whole = count / kGroup;
  if (kBits == 8) {
    std::copy_n(symbols, count, values);
  } else {
    for (size_t n = 0; n < whole; ++n) std::memcpy(values + n * kGroup, &kSpread[symbols[n]], sizeof kSpread[0]);
    if (count % kGroup) std::copy_n(kSpread[symbols[whole]].data(), count % kGroup, values + whole * kGroup);
  }
  const T* last = rest + kept;
  for (size_t word = 0; rest != last && 64 * word < count * kBits; ++word) {
    uint64_t marks = overflows_in(word_at(symbols, word, kBits, count), kBits);
    for (; marks && rest != last; marks &= marks - 1) values[(64 * word + __builtin_ctzll(marks)) / kBits] += *rest++;
  }
}

template <typename T>
void join(unsigned level, const uint8_t* symbols, size_t count, const void* rest, size_t kept, void* values) {
  const T* higher = static_cast<const T*>(rest);
  T* __restrict out = static_cast<T*>(values);
  if (level == kLowByte && kept == count) {
    for (size_t n = 0; n < count; ++n) out[n] = T(symbols[n] | higher[n] << 8);
    return;
  }
  if (level == 1) return join_as<T, 1>(symbols, count, higher, kept, out);
  if (level == 2) return join_as<T, 2>(symbols, count, higher, kept, out);
  if (level == 4) return join_as<T, 4>(symbols, count, higher, kept, out);
  join_as<T, 8>(symbols, count, higher, kept, out);
}

}  // namespace levels
