// The beam model and the sines of docs/spec/hyperframes.md, in one pass each. codecs/best has their plain twins.
// Every machine must get the same bits from `place` and `cosine_and_sine`, so this is compiled with -ffp-contract=off.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>

namespace beams {

constexpr double kTurn = 6.283185307179586;
constexpr size_t kModelRows = 6, kInverseRows = 5;

struct Circle {
  const double *cosines, *sines;
  int32_t steps;
};

// Rows of numbers with a column for each beam. A beam past their end takes the last column.
template <typename T>
struct ByBeam {
  const T* numbers;
  size_t columns;
  const uint16_t* beams;

  T at(size_t row, size_t point) const { return numbers[row * columns + std::min<size_t>(beams[point], columns - 1)]; }
};

// `points` gets a row for each axis.
inline void place(ByBeam<double> model, Circle circle, const int32_t* qs, const int32_t* ks, size_t count,
                  double* points) {
  for (size_t n = 0; n < count; ++n) {
    int32_t k = ks[n];
    if (k < 0 || k >= circle.steps) k = (k % circle.steps + circle.steps) % circle.steps;
    double q = qs[n], cosine = circle.cosines[k], sine = circle.sines[k];
    double x = q * model.at(3, n) + model.at(0, n), y = q * model.at(4, n) + model.at(1, n);
    points[2 * count + n] = q * model.at(5, n) + model.at(2, n);
    points[n] = x * cosine - y * sine, points[count + n] = x * sine + y * cosine;
  }
}

// The circle's steps must be a power of two. `out` gets the cosines, then the sines.
inline void cosine_and_sine(Circle circle, const double* angles, size_t count, double* out) {
  constexpr double kShift = 6755399441055744.0;  // a sum with 1.5 * 2^52 has no fraction
  const double per_step = circle.steps / kTurn, step = kTurn / circle.steps;
  for (size_t n = 0; n < count; ++n) {
    double angle = std::fabs(angles[n]) < 64 ? angles[n] : 0, nearest = (angle * per_step + kShift) - kShift;
    size_t index = static_cast<int32_t>(nearest) & (circle.steps - 1);
    double rest = angle - nearest * step, square = rest * rest;
    double near_cosine = 1 - square * 0.5, near_sine = rest - rest * square / 6;
    double cosine = circle.cosines[index], sine = circle.sines[index];
    out[n] = cosine * near_cosine - sine * near_sine, out[count + n] = sine * near_cosine + cosine * near_sine;
  }
}

// Unlike the library's, it has no branch, so loops over it become vector code. It is good to a float's last bits.
inline float bearing(float y, float x) {
  constexpr float kTerms[] = {0.999999437f,  -0.333301064f,  0.199485048f,  -0.139157797f,
                              0.0965619459f, -0.0560622817f, 0.0219459586f, -0.00407312078f};  // fitted from 0 to 1
  float across = std::fabs(y), along = std::fabs(x);
  float tangent = std::min(across, along) / std::max(std::max(across, along), 1e-30f);
  float square = tangent * tangent, fourth = square * square;
  auto pair = [&](size_t n) { return kTerms[n] + kTerms[n + 1] * square; };
  float angle = tangent * ((pair(0) + pair(2) * fourth) + (pair(4) + pair(6) * fourth) * (fourth * fourth));
  angle = across > along ? float(kTurn / 4) - angle : angle;
  return std::copysign(x < 0 ? float(kTurn / 2) - angle : angle, y);
}

inline int32_t whole(float value) {
  return static_cast<int32_t>(std::fabs(value) < 1 << 30 ? value + std::copysign(0.5f, value) : 0);
}

// The q and k of each point. Only the encoder uses this, so its last bits do not matter.
inline void locate(ByBeam<float> inverse, int32_t steps, const float* xs, const float* ys, const float* zs,
                   size_t count, int32_t* __restrict qs, int32_t* __restrict ks) {
  constexpr size_t kBlock = 256;
  const float per_radian = float(steps / kTurn);
  for (size_t first = 0; first < count; first += kBlock) {
    const size_t length = std::min(kBlock, count - first);
    float rows[kInverseRows][kBlock];
    for (size_t n = 0; n < length; ++n) {
#pragma GCC unroll 5
      for (size_t row = 0; row < kInverseRows; ++row) rows[row][n] = inverse.at(row, first + n);
    }
    const auto& [heading, aside, by_reach, by_z, base] = rows;
    float along[kBlock], across[kBlock], turns[kBlock];  // in short loops, the processor overlaps more rounds
    for (size_t n = 0; n < length; ++n) {
      float x = xs[first + n], y = ys[first + n], reach = std::sqrt(std::fabs(x * x + y * y - aside[n] * aside[n]));
      qs[first + n] = whole(reach * by_reach[n] + zs[first + n] * by_z[n] + base[n]);
      along[n] = x * reach + y * aside[n], across[n] = y * reach - x * aside[n];
    }
    for (size_t n = 0; n < length; ++n) turns[n] = bearing(across[n], along[n]);
    for (size_t n = 0; n < length; ++n) {
      int32_t k = whole((turns[n] - heading[n]) * per_radian);
      ks[first + n] = k < 0 ? k + steps : k < steps ? k : k - steps;
    }
  }
}

}  // namespace beams
