// Follows a lidar's beam through points on a grid. docs/spec/hyperframes.md defines it, and codecs/best/trace.py is its plain twin.
// Every machine must get the same bits, so this is compiled with -ffp-contract=off.
#pragma once

#include <cfloat>
#include <cmath>
#include <cstddef>
#include <cstdint>

#if FLT_EVAL_METHOD == 2 || defined(__FAST_MATH__)
#error "a trace needs IEEE arithmetic on doubles"
#endif

namespace trace {

struct Model {
  double turn, unit, reach_lag, side_lag, height_lag, drift, tolerance, lever;
};

constexpr size_t kAxes = 3, kMoves = 5;

inline double nearest(double value) {
  constexpr double kShift = 6755399441055744.0;  // a sum with 1.5 * 2^52 has no fraction
  return __builtin_expect(std::fabs(value) < 1 << 30, 1) ? (value + kShift) - kShift : 0;
}

// A branch on noise would often be mispredicted.
inline double only_if(bool condition, double value) {
  uint64_t bits;
  __builtin_memcpy(&bits, &value, 8);
  bits &= -static_cast<uint64_t>(condition);
  __builtin_memcpy(&value, &bits, 8);
  return value;
}

// Fills in the error if kEncode, and else the coordinate. The integer that is second nearest the guess has the error 1.
template <bool kEncode>
inline double settle(double guess, int32_t& coordinate, int32_t& error) {
  double whole = nearest(guess);
  uint32_t base = static_cast<int32_t>(whole), flip = -static_cast<uint32_t>(guess < whole);
  if (kEncode) {
    error = ((coordinate - base) ^ flip) - flip;
  } else {
    coordinate = base + ((error ^ flip) - flip);
  }
  return coordinate;
}

// Only the encoder uses this, so its last bits do not matter.
inline double angle(double across, double along) {
  if (!(std::fabs(across) < 0.1 * along)) return std::atan2(across, along);
  double tangent = across / along;
  return tangent * (1 - tangent * tangent * (1.0 / 3));
}

inline double reach_of(double x, double y) { return std::sqrt(x * x + y * y + 1e-9); }

struct Rotation {
  double cosine, sine;
};

// From a fraction that is close to the tangent of half the angle.
inline Rotation rotation(int32_t turns, double turn) {
  double w = turns * turn * 0.5, p = w * (15 - w * w), q = 15 - 6 * (w * w), scale = 1 / (q * q + p * p);
  return {(q * q - p * p) * scale, 2 * p * q * scale};
}

// `points` has a row for each axis, and `moves` one for each move. kEncode makes the moves, and otherwise the points.
template <bool kEncode>
void follow(const Model m, int32_t* points, int32_t* moves, size_t count) {
  int32_t *xs = points, *ys = xs + count, *zs = ys + count;
  int32_t *turns = moves, *steps = turns + count, *majors = steps + count, *minors = majors + count;
  int32_t* heights = minors + count;
  const double per_turn = m.turn ? 1 / m.turn : 0, per_unit = m.unit ? 1 / m.unit : 0;
  double c = 1, s = 0, reach = 0, nearness = 0, slope = 0, stretch = 1;
  double aside = 0, above = 0, weight = 0, veer = 0, climb = 0, last_x = 1, last_y = 0;
  constexpr int32_t kUsual = 128;
  Rotation usual[2 * kUsual];
  for (int32_t k = -kUsual; k < kUsual; ++k) usual[k + kUsual] = rotation(k, m.turn);
  // The encoder knows the points, so it measures a block of them ahead, and the loop need not wait for that.
  constexpr size_t kBlock = 16;
  double reaches[kBlock], nears[kBlock];
  for (size_t n = 0; n < count; ++n) {
    if (kEncode && n % kBlock == 0) {
      double last_near = nearness;
      for (size_t k = 0; k < kBlock && n + k < count; ++k) {
        double x = xs[n + k], y = ys[n + k];
        reaches[k] = reach_of(x, y), nears[k] = 1 / reaches[k];
        double turned = angle(y * last_x - x * last_y, x * last_x + y * last_y) - aside * (nears[k] - last_near);
        turns[n + k] = static_cast<int32_t>(nearest(turned * per_turn));
        last_x = x, last_y = y, last_near = nears[k];
      }
    }
    if (kEncode) steps[n] = static_cast<int32_t>(nearest((reaches[n % kBlock] - reach) * (stretch * per_unit)));
    bool is_usual = -kUsual <= turns[n] && turns[n] < kUsual;
    auto [cosine, sine] = is_usual ? usual[turns[n] + kUsual] : rotation(turns[n], m.turn);
    double turned_c = c * cosine - s * sine;
    s = c * sine + s * cosine, c = turned_c;
    reach += steps[n] * (m.unit / stretch);

    auto sideways = [&](double r) { return aside * (1 - r * nearness) + veer * r; };
    if (std::fabs(s) > std::fabs(c)) {
      double y = settle<kEncode>(reach * s + sideways(reach) * c, ys[n], majors[n]), per_s = 1 / s;
      settle<kEncode>((y * c - sideways(y * per_s)) * per_s, xs[n], minors[n]);
    } else {
      double x = settle<kEncode>(reach * c - sideways(reach) * s, xs[n], majors[n]), per_c = c ? 1 / c : 0;
      settle<kEncode>((x * s + sideways(x * per_c)) * per_c, ys[n], minors[n]);
    }
    double x = xs[n], y = ys[n], r = kEncode ? reaches[n % kBlock] : reach_of(x, y);
    double near = kEncode ? nears[n % kBlock] : 1 / r, g = 1 - r * nearness;
    double guess = (slope + climb) * r + above * g, z = settle<kEncode>(guess, zs[n], heights[n]);

    double rise = z - guess, shift = (y * c - x * s) - sideways(r), miss = r - reach;
    double error = std::fabs(rise) + std::fabs(shift), damped = g / (1 + g * g);
    weight = weight * 0.96 + g * damped;
    double rate = only_if(error < 2 * m.tolerance + m.lever * std::fabs(g), damped / (weight + 0.001));
    above += rate * rise, aside += rate * shift;
    if (m.drift) {
      bool is_steady = error * near < 0.02;
      climb = only_if(is_steady, climb + m.drift * rise * near), veer = only_if(is_steady, veer + m.drift * shift * near);
    }
    double back = only_if(std::fabs(shift) < m.tolerance, shift * (m.side_lag * near));
    c = (x + back * y) * near, s = (y - back * x) * near;
    slope = (z - only_if(std::fabs(rise) < m.tolerance, rise * m.height_lag)) * near;
    reach = r - only_if(std::fabs(miss) < m.tolerance, miss * m.reach_lag);
    double tilt = (z - above) * near;
    stretch = std::sqrt(1 + tilt * tilt), nearness = near;
  }
}

}  // namespace trace
