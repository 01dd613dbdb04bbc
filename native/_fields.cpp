// The Python module smart_recorder._fields: predicts the integer fields of rows of bytes, as in docs/spec/hyperframes.md#fields.
// hyperframe/codecs/rows/plain_decoder.py decodes the same without it.
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "series.hpp"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

namespace {

constexpr uint8_t kGap = 255;
constexpr size_t kPadding = 16;  // after the extra bits, which are moved eight bytes at a time
constexpr size_t kMaxSamples = 256;

struct Field {
  uint8_t mode, group;
  uint16_t distance;

  size_t size() const { return size_t{1} << (mode & 3); }
  unsigned order() const { return mode >> 3 & 3; }
  bool skips_zeros() const { return mode & 32; }
};

template <class T, bool kBigEndian>
struct Integer {
  using Value = T;
  static constexpr unsigned kBits = 8 * sizeof(T);
  static constexpr unsigned kKept = sizeof(T) == 1 ? 7 : sizeof(T) == 2 ? 4 : sizeof(T) == 4 ? 3 : 2;
  static constexpr unsigned kSymbols = (kBits - kKept + 1) << kKept;

  static T ordered(T value) { return kBigEndian ? T(__builtin_bswap64(value) >> (64 - kBits)) : value; }
  static T load(const uint8_t* place) {
    T value;
    std::memcpy(&value, place, sizeof(T));
    return ordered(value);
  }
  static void store(uint8_t* place, T value) {
    value = ordered(value);
    std::memcpy(place, &value, sizeof(T));
  }
};

template <class Action>
void with_integer(Field field, Action action) {
  switch (field.mode & 7) {
    case 1: return action(Integer<uint16_t, false>{});
    case 2: return action(Integer<uint32_t, false>{});
    case 3: return action(Integer<uint64_t, false>{});
    case 5: return action(Integer<uint16_t, true>{});
    case 6: return action(Integer<uint32_t, true>{});
    case 7: return action(Integer<uint64_t, true>{});
    default: return action(Integer<uint8_t, false>{});
  }
}

// A double's exponent tells it sooner than x86-64's own instruction, which is slow on AMD's processors.
template <class T>
unsigned top_bit(uint64_t value) {
  if (sizeof(T) == 8) return 63 - __builtin_clzll(value);
  double exact = int64_t(value);
  std::memcpy(&value, &exact, 8);
  return (value >> 52) - 1023;
}

// What the rows before say of a field's next difference from its reference.
template <class T>
struct History {
  explicit History(unsigned order) : first(order > 0 ? T(~T(0)) : 0), second(order > 1 ? T(~T(0)) : 0) {}
  void add(T difference) {
    guess = T((difference & first) + (T(difference - last) & second));
    last = difference;
  }
  T first, second, last = 0, guess = 0;
};

struct BitWriter {
  uint8_t* place;
  uint64_t pending = 0;
  unsigned count = 0;

  void put(uint64_t bits, unsigned length) {  // at most 32
    pending |= (bits & ((uint64_t{1} << length) - 1)) << count;
    count += length;
    std::memcpy(place, &pending, 8);
    place += count >> 3, pending >>= count & ~7u, count &= 7;
  }
};

struct BitReader {
  const uint8_t* bytes;
  size_t size, position = 0;

  uint64_t take(unsigned length) {  // at most 32; past the end it stays in the padding
    uint64_t word;
    std::memcpy(&word, bytes + std::min(position >> 3, size), 8);
    word >>= position & 7, position += length;
    return word & ((uint64_t{1} << length) - 1);
  }
};

// One field of every row. `filled` has a guess wherever `values` has a zero that was skipped.
struct Column {
  uint8_t *values, *filled, *symbols;
  size_t rows, stride;
  Field field;

  const uint8_t* references() const { return (field.skips_zeros() ? filled : values) - field.distance; }
};

template <class I, bool kHasHistory, bool kSkips>
BitWriter encode_as(Column column, BitWriter extra) {
  using T = typename I::Value;
  History<T> history(kHasHistory ? column.field.order() : 0);
  const uint8_t* references = column.references();
  const T has_reference = column.field.distance ? T(~T(0)) : 0;
  constexpr bool skips = sizeof(T) > 1 && kSkips;
  for (size_t row = 0, at = 0; row < column.rows; ++row, at += column.stride) {
    T value = I::load(column.values + at), reference = I::load(references + at) & has_reference;
    T guess = T(reference + history.guess), is_gap = T(0 - T(skips & (value == 0) & (guess != 0)));
    value |= guess & is_gap;
    if (skips) I::store(column.filled + at, value);
    history.add(T(value - reference));
    uint64_t folded = series::zigzag(T(value - guess));
    unsigned length = sizeof(T) == 1 ? 0 : top_bit<T>(folded | 1u << I::kKept) - I::kKept;
    column.symbols[row] = uint8_t(((length << I::kKept) + (folded >> length)) | (is_gap & kGap));
    if (sizeof(T) == 8 && length > 32) extra.put(folded, 32), folded >>= 32, length -= 32;
    if (sizeof(T) > 1) extra.put(folded, length);
  }
  return extra;
}

// Most fields need only a part of the loop, so each kind gets its own.
template <class I>
BitWriter encode_column(Column column, BitWriter extra) {
  if (column.field.order()) {
    return (column.field.skips_zeros() ? encode_as<I, true, true> : encode_as<I, true, false>)(column, extra);
  }
  return (column.field.skips_zeros() ? encode_as<I, false, true> : encode_as<I, false, false>)(column, extra);
}

template <class I>
BitReader decode_column(Column column, BitReader extra) {
  using T = typename I::Value;
  History<T> history(column.field.order());
  const uint8_t* references = column.references();
  const T has_reference = column.field.distance ? T(~T(0)) : 0;
  for (size_t row = 0, at = 0; row < column.rows; ++row, at += column.stride) {
    T is_value = T(0 - T(column.symbols[row] < I::kSymbols));
    unsigned symbol = column.symbols[row] & is_value, length = std::max(symbol >> I::kKept, 1u) - 1;
    uint64_t folded = uint64_t{symbol - (length << I::kKept)} << length;
    if (sizeof(T) > 1) folded |= extra.take(std::min(length, 32u));
    if (sizeof(T) == 8 && length > 32) folded |= extra.take(length - 32) << 32;
    T difference = T(history.guess + series::unzigzag(T(folded)));
    T value = T(difference + (I::load(references + at) & has_reference));
    history.add(difference);
    I::store(column.filled + at, value);
    I::store(column.values + at, value & is_value);
  }
  return extra;
}

// n log2 n, for the entropy of a histogram.
const auto kWeights = [] {
  std::array<float, kMaxSamples + 1> weights{};
  for (size_t n = 1; n <= kMaxSamples; ++n) weights[n] = float(n * std::log2(n));
  return weights;
}();

// About how many bits a row the field would take, judged on every `step`th row from the third.
template <class I>
float estimate(const uint8_t* values, size_t offset, size_t samples, size_t step, size_t stride, Field field) {
  using T = typename I::Value;
  const T has_reference = field.distance ? T(~T(0)) : 0;
  const unsigned order = field.order();
  const bool skips = field.skips_zeros();
  auto difference = [&](const uint8_t* at) { return T(I::load(at) - (I::load(at - field.distance) & has_reference)); };
  uint16_t lengths[I::kBits + 2] = {}, bytes[sizeof(T) == 1 ? 256 : 1] = {};
  float entropy_of_bytes = kWeights[samples];
  for (size_t n = 0; n < samples; ++n) {
    const uint8_t* at = values + (2 + n * step) * stride + offset;
    T residual = difference(at);
    if (skips) {  // the last value that is not zero is looked for only a few places back
      if (!I::load(at)) {
        ++lengths[I::kBits + 1];
        continue;
      }
      size_t back = field.distance ? field.distance : stride, room = field.distance ? offset : at - values;
      T reference = 0;
      for (size_t k = 1; k <= 6 && k * back <= room && !reference; ++k) reference = I::load(at - k * back);
      residual = T(I::load(at) - reference);
    } else if (order) {
      T last = difference(at - stride);
      residual = T(residual - last - (order > 1 ? T(last - difference(at - 2 * stride)) : 0));
    }
    T folded = series::zigzag(residual);
    ++lengths[top_bit<T>(uint64_t{folded} | 1) + (folded != 0)];
    if (sizeof(T) == 1) {
      uint16_t& count = bytes[folded];
      entropy_of_bytes += (count ? 0 : 10) + kWeights[count] - kWeights[count + 1];  // a new symbol has its price
      ++count;
    }
  }
  float bits = kWeights[samples];
  for (unsigned length = 0; length < I::kBits + 2; ++length) {
    bits += float(lengths[length] * (length && length <= I::kBits ? length - 1 : 0)) - kWeights[lengths[length]];
  }
  return (sizeof(T) == 1 ? std::min(bits, entropy_of_bytes) : bits) / float(samples);
}

struct Buffer : Py_buffer {
  Buffer() : Py_buffer{} {}
  ~Buffer() { PyBuffer_Release(this); }
  uint8_t* bytes() const { return static_cast<uint8_t*>(buf); }
  size_t size() const { return size_t(len); }
};

struct Table {
  Buffer values, filled, plan, symbols, extra;
  size_t rows = 0, stride = 0;

  size_t count() const { return plan.size() / sizeof(Field); }
  Field field(size_t number) const {
    Field field;
    std::memcpy(&field, plan.bytes() + number * sizeof(Field), sizeof(Field));
    return field;
  }
  bool parse(PyObject* arguments, const char* format) {
    if (!PyArg_ParseTuple(arguments, format, &values, &filled, &plan, &symbols, &extra)) return false;
    bool fits = count() > 0;
    for (size_t number = 0; number < count(); stride += field(number++).size()) {
      size_t distance = field(number).distance;
      fits &= !distance || (field(number).size() <= distance && distance <= stride);
    }
    rows = fits ? values.size() / stride : 0;
    fits &= rows && rows * stride == values.size() && filled.len == values.len && symbols.size() == rows * count();
    if (fits && extra.size() >= kPadding) return true;
    PyErr_SetString(PyExc_ValueError, "the buffers do not fit the fields");
    return false;
  }
  template <class Action>
  void for_each_column(Action action) const {
    PyThreadState* thread = PyEval_SaveThread();
    for (size_t number = 0, offset = 0; number < count(); offset += field(number++).size()) {
      uint8_t* own_symbols = symbols.bytes() + number * rows;
      Column column{values.bytes() + offset, filled.bytes() + offset, own_symbols, rows, stride, field(number)};
      with_integer(column.field, [&](auto integer) { action(integer, column); });
    }
    PyEval_RestoreThread(thread);
  }
};

// encode(values, a copy of them, plan, symbols, extra) fills `symbols` and `extra`, and returns the bytes used of that.
PyObject* encode(PyObject*, PyObject* arguments) {
  Table table;
  if (!table.parse(arguments, "y*w*y*w*w*")) return nullptr;
  if (table.extra.size() < table.values.size() + kPadding) return PyErr_Format(PyExc_ValueError, "no room for bits");
  BitWriter extra{table.extra.bytes()};
  table.for_each_column([&](auto integer, Column column) { extra = encode_column<decltype(integer)>(column, extra); });
  return PyLong_FromSize_t(extra.place - table.extra.bytes() + (extra.count > 0));
}

// decode(values, scratch of that size, plan, symbols, padded extra) fills `values`, and returns the bytes that it needed.
PyObject* decode(PyObject*, PyObject* arguments) {
  Table table;
  if (!table.parse(arguments, "w*w*y*y*y*")) return nullptr;
  BitReader extra{table.extra.bytes(), table.extra.size() - kPadding};
  table.for_each_column([&](auto integer, Column column) { extra = decode_column<decltype(integer)>(column, extra); });
  return PyLong_FromSize_t((extra.position + 7) / 8);
}

// costs(values, stride, samples, mode, distance, costs) sets a float32 for each offset at which such a field can stand.
PyObject* costs(PyObject*, PyObject* arguments) {
  Buffer values, result;
  Py_ssize_t stride, samples;
  Field field{};
  if (!PyArg_ParseTuple(arguments, "y*nnbHw*", &values, &stride, &samples, &field.mode, &field.distance, &result)) {
    return nullptr;
  }
  if (stride <= 0 || samples <= 0 || samples > Py_ssize_t{kMaxSamples} || values.len / stride < samples + 2 ||
      result.size() != stride * sizeof(float)) {
    return PyErr_Format(PyExc_ValueError, "the buffers do not fit %zd rows of %zd bytes", samples, stride);
  }
  size_t step = (values.len / stride - 2) / samples;
  step -= step > 1 && step % 2 == 0;  // an even step would see only one of two kinds of row that alternate
  PyThreadState* thread = PyEval_SaveThread();
  with_integer(field, [&](auto integer) {
    for (size_t offset = field.distance; offset + field.size() <= size_t(stride); ++offset) {
      float bits = estimate<decltype(integer)>(values.bytes(), offset, samples, step, stride, field);
      std::memcpy(result.bytes() + offset * sizeof(float), &bits, sizeof(float));
    }
  });
  PyEval_RestoreThread(thread);
  Py_RETURN_NONE;
}

PyMethodDef methods[] = {{"encode", encode, METH_VARARGS, nullptr},
                         {"decode", decode, METH_VARARGS, nullptr},
                         {"costs", costs, METH_VARARGS, nullptr},
                         {nullptr, nullptr, 0, nullptr}};
PyModuleDef module = {PyModuleDef_HEAD_INIT, "_fields", nullptr, -1, methods, nullptr, nullptr, nullptr, nullptr};

}  // namespace

PyMODINIT_FUNC PyInit__fields() { return PyModule_Create(&module); }
