// Guesses of docs/spec/hyperframes.md that numpy needs many passes for. codecs/best/predictors.py has their plain twins.
// Every machine must get the same bits, so this is compiled with -ffp-contract=off.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace guesses {

// Rounds to the bits of binary32 floats, with 0 for a NaN, and `fill` where `invalid`, if it is given, is set.
template <typename T>
void round_floats(const T* values, size_t count, const uint8_t* invalid, uint32_t fill, uint32_t* __restrict out) {
  for (size_t n = 0; n < count; ++n) {
    float value = float(values[n]);
    value = value == value ? value : 0;
    uint32_t bits;
    std::memcpy(&bits, &value, 4);
    out[n] = invalid && invalid[n] ? fill : bits;
  }
}

// Each integer times the slope, plus its beam's base. A beam past the last base takes that one.
inline void line(const int32_t* values, size_t count, double slope, const double* bases, size_t last,
                 const uint16_t* beams, double* __restrict out) {
  if (!last) {
    for (size_t n = 0; n < count; ++n) out[n] = values[n] * slope + bases[0];
  } else {
    for (size_t n = 0; n < count; ++n) out[n] = values[n] * slope + bases[std::min<size_t>(beams[n], last)];
  }
}

}  // namespace guesses
