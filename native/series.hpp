// Passes over a series that numpy would make several of. codecs/best/plan.py and coding.py have their plain twins.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace series {

// Calls `action` with an unsigned integer of `size` bytes.
template <typename Action>
auto with_size(size_t size, Action action) {
  if (size == 1) return action(uint8_t{});
  if (size == 2) return action(uint16_t{});
  return size == 4 ? action(uint32_t{}) : action(uint64_t{});
}

struct Column {
  uint64_t offset, size, place;  // in an item, and where in the output its values start
};

// A block at a time, so that each item is read from memory only once.
inline void take_columns(const uint8_t* items, size_t count, size_t stride, const Column* first, const Column* last,
                         uint8_t* out) {
  constexpr size_t kBlock = 256;
  for (size_t start = 0; start < count; start += kBlock) {
    for (const Column* column = first; column != last; ++column) {
      with_size(column->size, [&](auto value) {
        const uint8_t* source = items + start * stride + column->offset;
        uint8_t* target = out + column->place + start * sizeof value;
        const size_t length = std::min(kBlock, count - start), step = stride;
#pragma GCC unroll 4
        for (size_t n = 0; n < length; ++n) std::memcpy(target + n * sizeof value, source + n * step, sizeof value);
      });
    }
  }
}

template <typename T>
T zigzag(T value) {
  return T(T(value << 1) ^ T(0 - (value >> (8 * sizeof(T) - 1))));
}

template <typename T>
T unzigzag(T folded) {
  return T((folded >> 1) ^ T(0 - (folded & 1)));
}

// The zigzag of each value less the one that is `lag` before it. A lag of `count` subtracts nothing.
template <typename T>
void fold(const T* values, size_t count, size_t lag, T* __restrict out) {
  for (size_t n = 0; n < lag; ++n) out[n] = zigzag(values[n]);
  for (size_t n = lag; n < count; ++n) out[n] = zigzag(T(values[n] - values[n - lag]));
}

}  // namespace series
