// Passes over a series that numpy would make several of. codecs/best/plan.py and coding.py have their plain twins.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <vector>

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

struct Values {
  size_t offset, size;  // in an item
  const uint8_t* first;
  bool is_constant;  // then there is just one
};

// Fills the items a block at a time, so that each is written to memory only once, and constants not even that often.
inline void put_columns(uint8_t* items, size_t count, size_t stride, const std::vector<Values>& columns) {
  const size_t block_length = 1 + 8192 / stride;
  std::vector<uint8_t> block(block_length * stride);
  for (size_t start = 0; start < count; start += block_length) {
    const size_t length = std::min(block_length, count - start);
    for (const Values column : columns) {
      if (column.is_constant && start) continue;
      with_size(column.size, [&](auto value) {
        const size_t step = column.is_constant ? 0 : sizeof value, total = length, apart = stride;
        const uint8_t* source = column.first + start * step;
        uint8_t* target = block.data() + column.offset;
#pragma GCC unroll 8
        for (size_t n = 0; n < total; ++n) std::memcpy(target + n * apart, source + n * step, sizeof value);
      });
    }
    std::memcpy(items + start * stride, block.data(), length * stride);
  }
}

// Each point's place after a stable sort by beam, with the invalid ones last if `invalid` is given.
inline void find_places(const uint16_t* beams, const uint8_t* invalid, size_t count, uint32_t* __restrict places) {
  uint16_t highest = 0;
  for (size_t n = 0; n < count; ++n) highest = std::max(highest, beams[n]);
  for (size_t n = 0; n < count; ++n) places[n] = beams[n] + (invalid && invalid[n] ? highest + 1 : 0);
  // Four quarters take turns, so that a run of one key does not wait on one counter.
  constexpr size_t kParts = 4;
  const size_t length = count / kParts;
  std::vector<uint32_t> starts(2 * kParts * (highest + size_t{1}) + 1);
  auto for_each = [&](auto action) {
    for (size_t n = 0; n < length; ++n) {
#pragma GCC unroll 4
      for (size_t part = 0; part < kParts; ++part) action(places[part * length + n], part);
    }
    for (size_t n = kParts * length; n < count; ++n) action(places[n], kParts - 1);
  };
  for_each([&](uint32_t key, size_t part) { ++starts[kParts * key + part + 1]; });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for_each([&](uint32_t& key, size_t part) { key = starts[kParts * key + part]++; });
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

// Adds to each value the one that is `lag` before it. A lag of 0 adds nothing.
template <typename T>
void accumulate(T* values, size_t count, size_t lag) {
  if (lag == 1 || lag == 2) {  // sums in registers do not wait for memory
    T sum = 0, other = 0;
    size_t n = 0;
    for (; lag == 2 && n + 1 < count; n += 2) values[n] = sum += values[n], values[n + 1] = other += values[n + 1];
#pragma GCC unroll 4
    for (; n < count; ++n) values[n] = sum += values[n];
  } else if (lag) {
    for (size_t n = lag; n < count; ++n) values[n] += values[n - lag];
  }
}

// Works in place, and then, if there are places, fills `out` from them.
template <typename T>
void unfold(T* values, size_t count, bool is_signed, size_t first_lag, size_t second_lag, const uint32_t* places,
            T* __restrict out) {
  if (is_signed) std::transform(values, values + count, values, [](T value) { return unzigzag(value); });
  accumulate(values, count, first_lag);
  accumulate(values, count, second_lag);
  if (!places) return;
#pragma GCC unroll 8
  for (size_t n = 0; n < count; ++n) out[n] = values[std::min<size_t>(places[n], count - 1)];
}

}  // namespace series
