// The modelled integers of docs/spec/hyperframes.md: rANS, with a table for each context. codecs/best/modelled.py is its plain twin.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

namespace rans {

enum Context { kNone, kLevel, kPrevious, kRepeats, kContextKinds };
constexpr uint32_t kTokens = 168, kDirect = 64, kScaleBits = 12, kScale = 1 << kScaleBits, kLow = 1 << 16;
constexpr uint32_t kMaxWeight = 63, kCells = kTokens * kTokens;  // no kind has more contexts than there are tokens

struct Span {
  uint16_t start, size;
};

inline uint32_t bit_length(uint32_t value) { return 63 - __builtin_clzll(2 * uint64_t{value} + 1); }

template <Context kKind>
struct History {
  uint32_t state = 0, last = 0;

  uint32_t context() const { return kKind == kLevel ? state >> 4 : state; }

  void add(uint32_t token, uint32_t value) {
    if (kKind == kLevel) state = (3 * state >> 2) + 8 * bit_length(value);
    if (kKind == kPrevious) state = token;
    if (kKind == kRepeats) state = (2 * state + (token != last)) & 127, last = token;
  }
};

// Shares out the scale among one context's tokens. False if it has none.
inline bool share(const uint8_t* weights, uint32_t tokens, Span* spans) {
  auto amount = [&](uint32_t token) { return uint64_t{2u + weights[token] % 2} << weights[token] / 2; };
  uint64_t total = 0;
  uint32_t used = 0, given = 0, start = 0;
  for (uint32_t token = 0; token < tokens; ++token) {
    if (weights[token]) total += amount(token), ++used;
  }
  if (!used) return false;
  for (uint32_t token = 0; token < tokens; ++token) {
    given += spans[token].size = weights[token] ? 1 + amount(token) * (kScale - used) / total : 0;
  }
  spans[std::max_element(weights, weights + tokens) - weights].size += kScale - given;
  for (uint32_t token = 0; token < tokens; ++token) spans[token].start = start, start += spans[token].size;
  return true;
}

// The weight whose amount is nearest twice the count, and at least 1.
inline uint8_t weight_of(uint32_t count) {
  if (count < 2) return count;
  uint32_t shift = bit_length(count) - 1, eighths = 8 * uint64_t{count} >> shift;
  return 2 * shift + (eighths >= 10) + (eighths >= 14);
}

struct Coded {
  uint32_t contexts = 0, tokens = 0;
  std::vector<uint8_t> weights;
  std::unique_ptr<uint8_t[]> memory;
  const uint8_t *words, *bits;
  uint32_t words_size, bits_size;
};

template <Context kKind>
void encode(const uint32_t* values, size_t count, Coded& out) {
  std::unique_ptr<uint16_t[]> cells(new uint16_t[count]);
  out.memory.reset(new uint8_t[6 * count + 24]);
  uint8_t *end = out.memory.get() + 2 * count + 10, *bits = end, *words = end;
  std::vector<uint32_t> counts(kKind == kNone ? kTokens : kCells);
  History<kKind> history;
  uint64_t pending = 0;
  uint32_t filled = 0;
  for (size_t n = 0; n < count; ++n) {
    uint32_t value = values[n], token = value;
    if (value >= kDirect) {
      uint32_t extra = bit_length(value) - 3;
      token = 44 + 4 * extra + (value >> extra);
      pending |= uint64_t{value & ((1u << extra) - 1)} << filled, filled += extra;
      std::memcpy(bits, &pending, 8);
      bits += filled / 8, pending >>= filled & ~7, filled &= 7;
    }
    ++counts[cells[n] = history.context() * kTokens + token];
    history.add(token, value);
  }
  out.bits = end, out.bits_size = bits - end + (filled > 0);

  for (uint32_t cell = 0; cell < counts.size(); ++cell) {
    if (counts[cell]) out.contexts = cell / kTokens + 1, out.tokens = std::max(out.tokens, cell % kTokens + 1);
  }
  std::vector<Span> spans(out.contexts * kTokens);
  out.weights.resize(out.contexts * out.tokens);
  for (uint32_t context = 0; context < out.contexts; ++context) {
    uint8_t* row = &out.weights[context * out.tokens];
    std::transform(&counts[context * kTokens], &counts[context * kTokens] + out.tokens, row, weight_of);
    share(row, out.tokens, &spans[context * kTokens]);
  }

  // A state is under its span's size times 2^20, and for those, a product with this divides exactly.
  std::vector<uint64_t> inverses(spans.size());
  for (size_t cell = 0; cell < spans.size(); ++cell) {
    if (spans[cell].size) inverses[cell] = (uint64_t{1} << 44) / spans[cell].size + 1;
  }
  uint32_t state = kLow, other = kLow;  // two take turns, so that neither waits for the other
  for (size_t n = count; n--;) {
    std::swap(state, other);
    Span span = spans[cells[n]];
    uint32_t is_full = state >> (32 - kScaleBits) >= span.size;
    std::memcpy(words - 2, &state, 2);
    words -= 2 * is_full, state >>= 16 * is_full;
    state += uint32_t(state * inverses[cells[n]] >> 44) * (kScale - span.size) + span.start;
  }
  std::memcpy(words -= 4, &other, 4);
  std::memcpy(words -= 4, &state, 4);
  out.words = words, out.words_size = end - words;
}

// False if the coded data, of which nothing is trusted, does not hold exactly `count` values.
template <Context kKind>
bool decode(const Coded& in, uint32_t* values, size_t count) {
  std::vector<Span> spans(in.contexts * kTokens);
  std::unique_ptr<uint8_t[]> token_at(new uint8_t[in.contexts * kScale]);
  bool is_known[kTokens] = {};
  for (uint32_t context = 0; context < in.contexts; ++context) {
    Span* row = &spans[context * kTokens];
    is_known[context] = share(&in.weights[context * in.tokens], in.tokens, row);
    for (uint32_t token = 0; token < in.tokens; ++token) {
      std::memset(token_at.get() + context * kScale + row[token].start, token, row[token].size);
    }
  }
  if (in.words_size < 8) return false;
  std::vector<uint8_t> bits(in.bits_size + size_t{8}), words(in.words_size + size_t{2});  // with room to read ahead
  std::copy_n(in.bits, in.bits_size, bits.data());
  std::copy_n(in.words, in.words_size, words.data());
  uint32_t state, other;
  std::memcpy(&state, &words[0], 4);
  std::memcpy(&other, &words[4], 4);
  uint64_t word = 8, bit = 0;
  History<kKind> history;
  for (size_t n = 0; n < count; ++n) {
    uint32_t context = history.context(), slot = state % kScale;
    if (!is_known[context] || word > in.words_size) return false;
    uint32_t token = token_at[context * kScale + slot], value = token;
    Span span = spans[context * kTokens + token];
    state = span.size * (state >> kScaleBits) + slot - span.start;
    uint16_t next;
    std::memcpy(&next, &words[word], 2);
    uint32_t is_low = state < kLow;
    state = state << 16 * is_low | (next & -is_low), word += 2 * is_low;
    std::swap(state, other);
    if (token >= kDirect) {
      uint32_t extra = token / 4 - 12;
      uint64_t ahead;
      if (bit > 8 * uint64_t{in.bits_size}) return false;
      std::memcpy(&ahead, &bits[bit / 8], 8);
      value = (4 + token % 4) << extra | (ahead >> bit % 8 & ((1u << extra) - 1)), bit += extra;
    }
    history.add(token, values[n] = value);
  }
  return state == kLow && other == kLow && word == in.words_size && (bit + 7) / 8 == in.bits_size;
}

}  // namespace rans
