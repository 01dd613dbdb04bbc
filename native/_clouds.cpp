// The Python module smart_recorder._clouds: the loops of the codec `best` that numpy runs slowly or not at all.
// hyperframe/codecs/best decodes without it.
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <deque>
#include <new>

#include "beams.hpp"
#include "guesses.hpp"
#include "levels.hpp"
#include "rans.hpp"
#include "series.hpp"
#include "trace.hpp"

namespace {

struct Buffer : Py_buffer {
  Buffer() : Py_buffer{} {}
  ~Buffer() { PyBuffer_Release(this); }

  template <typename T>
  T* as() const { return static_cast<T*>(buf); }

  bool has_rows(size_t rows, size_t size = 4) const {
    return len % (size * rows) == 0 && reinterpret_cast<uintptr_t>(buf) % size == 0;
  }

  bool holds(size_t count, size_t size) const { return has_rows(1, size) && size_t(len) == count * size; }
};

bool is_known(size_t size) { return size == 1 || size == 2 || size == 4 || size == 8; }

PyObject* misfit() { return PyErr_Format(PyExc_ValueError, "the arguments do not fit each other"); }

#ifdef __x86_64__
// A second copy of the work, for processors since 2013. It gives the same bits, since nothing is fused.
template <typename Work>
__attribute__((target("avx2,bmi,bmi2,popcnt"), flatten)) void run_widely(Work work) {
  work();
}
#endif

template <typename Work>
void run_best(Work work) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2")) return run_widely(work);
#endif
  work();
}

// Lets other threads run meanwhile. False, with the error set, if memory ran out.
template <typename Work>
bool run(Work work) {
  bool is_done = true;
  PyThreadState* thread = PyEval_SaveThread();
  try {
    run_best(work);
  } catch (const std::bad_alloc&) {
    is_done = false;
  }
  PyEval_RestoreThread(thread);
  return is_done || PyErr_NoMemory();
}

// find_moves(model, points, moves, in_pieces) and find_points(model, moves, points, in_pieces) fill their third.
template <bool kEncode>
PyObject* follow(PyObject*, PyObject* arguments) {
  Buffer numbers, source, target;
  int in_pieces = 0;
  if (!PyArg_ParseTuple(arguments, "y*y*w*|p", &numbers, &source, &target, &in_pieces)) return nullptr;
  const Buffer &points = kEncode ? source : target, &moves = kEncode ? target : source;
  size_t count = points.len / (4 * trace::kAxes);
  trace::Model model;
  if (numbers.len != sizeof model || !points.has_rows(trace::kAxes) || !moves.has_rows(trace::kMoves) ||
      moves.len / (4 * trace::kMoves) != count) {
    return misfit();
  }
  std::memcpy(&model, numbers.buf, sizeof model);
  run([&] { trace::follow<kEncode>(model, points.as<int32_t>(), moves.as<int32_t>(), count, in_pieces); });
  Py_RETURN_NONE;
}

// encode_modelled(kind, values) gives the numbers of contexts and tokens, the weights, the words and the extra bits.
PyObject* encode_modelled(PyObject*, PyObject* arguments) {
  using namespace rans;
  unsigned char kind;
  Buffer values;
  if (!PyArg_ParseTuple(arguments, "by*", &kind, &values)) return nullptr;
  if (kind >= 2 * kInPieces || !values.has_rows(1) || !values.len || values.len > 1 << 28) return misfit();
  Coded out;
  auto work = [&](auto context, auto has_pieces) {
    encode<context, has_pieces>(values.as<uint32_t>(), values.len / 4, out);
  };
  if (!run([&] { with_kind(kind, work); })) return nullptr;
  return Py_BuildValue("IIy#y#y#", out.contexts, out.tokens, out.weights.data(), Py_ssize_t(out.weights.size()),
                       out.words, Py_ssize_t(out.words_size), out.bits, Py_ssize_t(out.bits_size));
}

// decode_modelled(kind, tokens, weights, words, bits, values) fills `values`, and says whether the data was sound.
PyObject* decode_modelled(PyObject*, PyObject* arguments) {
  using namespace rans;
  unsigned char kind, tokens;
  Buffer weights, words, bits, values;
  if (!PyArg_ParseTuple(arguments, "bby*y*y*w*", &kind, &tokens, &weights, &words, &bits, &values)) return nullptr;
  const uint8_t *first = weights.as<uint8_t>(), *last = first + weights.len;
  if (kind >= 2 * kInPieces || !tokens || tokens > kTokens || weights.len % tokens || weights.len / tokens > kTokens ||
      !weights.len || *std::max_element(first, last) > kMaxWeight || !values.has_rows(1) || values.len > 1 << 28) {
    return misfit();
  }
  bool is_sound = false;
  auto work = [&] {
    Coded in{uint32_t(weights.len / tokens), tokens, {first, last}, nullptr, words.as<uint8_t>(), bits.as<uint8_t>(),
             uint32_t(words.len), uint32_t(bits.len)};
    with_kind(kind, [&](auto context, auto has_pieces) {
      is_sound = decode<context, has_pieces>(in, values.as<uint32_t>(), values.len / 4);
    });
  };
  return run(work) ? PyBool_FromLong(is_sound) : nullptr;
}

// split_level(size, bits, values, symbols, rest) fills the last two, and gives the number of values in `rest`.
PyObject* split_level(PyObject*, PyObject* arguments) {
  using namespace levels;
  unsigned char size, bits;
  Buffer values, symbols, rest;
  if (!PyArg_ParseTuple(arguments, "bby*w*w*", &size, &bits, &values, &symbols, &rest)) return nullptr;
  if (!is_known(size) || !is_known(bits) || !values.has_rows(1, size) || !rest.holds(values.len / size, size) ||
      symbols.len != (values.len / size * bits + 7) / 8) {
    return misfit();
  }
  auto work = series::with_size(size, [](auto value) { return &split<decltype(value)>; });
  size_t kept = 0;
  run([&] { kept = work(bits, values.buf, values.len / size, symbols.as<uint8_t>(), rest.buf); });
  return PyLong_FromSize_t(kept);
}

// take_columns(items, stride, columns, out) copies each series::Column of the items to its place in `out`.
PyObject* take_columns(PyObject*, PyObject* arguments) {
  using series::Column;
  unsigned char stride;
  Buffer items, columns, out;
  if (!PyArg_ParseTuple(arguments, "y*by*w*", &items, &stride, &columns, &out)) return nullptr;
  if (!stride || !items.has_rows(stride, 1) || !columns.has_rows(3, 8)) return misfit();
  const size_t count = items.len / stride, room = out.len;
  const Column *first = columns.as<Column>(), *last = first + columns.len / sizeof(Column);
  auto fits = [&](Column column) {
    return is_known(column.size) && column.offset < stride && column.offset + column.size <= stride &&
           column.place <= room && count * column.size <= room - column.place;
  };
  if (!std::all_of(first, last, fits)) return misfit();
  run([&] { series::take_columns(items.as<uint8_t>(), count, stride, first, last, out.as<uint8_t>()); });
  Py_RETURN_NONE;
}

// fold(size, lag, values, out) fills `out`.
PyObject* fold(PyObject*, PyObject* arguments) {
  unsigned char size;
  Py_ssize_t lag;
  Buffer values, out;
  if (!PyArg_ParseTuple(arguments, "bny*w*", &size, &lag, &values, &out)) return nullptr;
  if (!is_known(size) || !values.has_rows(1, size) || !out.holds(values.len / size, size) || lag < 1 ||
      lag > values.len / size) {
    return misfit();
  }
  series::with_size(size, [&](auto value) {
    run([&] { series::fold(values.as<decltype(value)>(), values.len / size, lag, out.as<decltype(value)>()); });
  });
  Py_RETURN_NONE;
}

// count_overflows(bits, count, symbols) gives the number of symbols that are all ones.
PyObject* count_overflows(PyObject*, PyObject* arguments) {
  unsigned char bits;
  Py_ssize_t count;
  Buffer symbols;
  if (!PyArg_ParseTuple(arguments, "bny*", &bits, &count, &symbols)) return nullptr;
  if (!is_known(bits) || count < 0 || count > symbols.len * 8 / bits) return misfit();
  size_t found = 0;
  run_best([&] { found = levels::count_overflows(bits, symbols.as<uint8_t>(), count); });
  return PyLong_FromSize_t(found);
}

// join_level(size, level, symbols, rest, values) fills `values`. An empty `rest` stands for zeros.
PyObject* join_level(PyObject*, PyObject* arguments) {
  using namespace levels;
  unsigned char size, level;
  Buffer symbols, rest, values;
  if (!PyArg_ParseTuple(arguments, "bby*y*w*", &size, &level, &symbols, &rest, &values)) return nullptr;
  const unsigned bits = level == kLowByte ? 8 : level;
  if (!is_known(size) || !is_known(bits) || !values.has_rows(1, size) || (rest.len && !rest.has_rows(1, size)) ||
      symbols.len != (values.len / size * bits + 7) / 8 || (level == kLowByte && rest.len && rest.len != values.len)) {
    return misfit();
  }
  series::with_size(size, [&](auto value) {
    using T = decltype(value);
    run([&] { join<T>(level, symbols.as<uint8_t>(), values.len / size, rest.buf, rest.len / size, values.buf); });
  });
  Py_RETURN_NONE;
}

// unfold(size, is_signed, first_lag, second_lag, values, places, out) changes `values`, and given places fills `out`.
PyObject* unfold(PyObject*, PyObject* arguments) {
  unsigned char size;
  int is_signed;
  Py_ssize_t first, second;
  Buffer values, places, out;
  if (!PyArg_ParseTuple(arguments, "bpnnw*y*w*", &size, &is_signed, &first, &second, &values, &places, &out)) {
    return nullptr;
  }
  if (!is_known(size) || !values.has_rows(1, size) || !out.holds(values.len / size, size) || first < 0 || second < 0 ||
      (places.len && !places.holds(values.len / size, 4))) {
    return misfit();
  }
  series::with_size(size, [&](auto value) {
    using T = decltype(value);
    const uint32_t* from = places.len ? places.as<uint32_t>() : nullptr;
    run([&] { series::unfold(values.as<T>(), values.len / size, is_signed, first, second, from, out.as<T>()); });
  });
  Py_RETURN_NONE;
}

// put_columns(before, count, stride, columns, after) gives the bytes of `count` items, between the other two.
// A column is an offset, a size, and every item's value or just one.
PyObject* put_columns(PyObject*, PyObject* arguments) {
  Py_ssize_t count, stride;
  Buffer before, after;
  PyObject* list;
  if (!PyArg_ParseTuple(arguments, "y*nnO!y*", &before, &count, &stride, &PyList_Type, &list, &after)) return nullptr;
  if (count < 1 || stride < 1 || stride > (1 << 30) / count) return misfit();
  std::deque<Buffer> buffers;
  std::vector<series::Values> columns;
  for (Py_ssize_t n = 0; n < PyList_Size(list); ++n) {
    Py_ssize_t offset, size;
    Buffer& values = buffers.emplace_back();
    if (!PyArg_ParseTuple(PyList_GetItem(list, n), "nny*", &offset, &size, &values)) return nullptr;
    if (!is_known(size) || offset < 0 || offset > stride - size || (values.len != size && values.len != count * size)) {
      return misfit();
    }
    columns.push_back({size_t(offset), size_t(size), values.as<uint8_t>(), values.len == size});
  }
  PyObject* data = PyBytes_FromStringAndSize(nullptr, before.len + count * stride + after.len);
  if (!data) return nullptr;
  uint8_t* items = std::copy_n(before.as<uint8_t>(), before.len, reinterpret_cast<uint8_t*>(PyBytes_AsString(data)));
  std::copy_n(after.as<uint8_t>(), after.len, items + count * stride);
  if (!run([&] { series::put_columns(items, count, stride, columns); })) Py_CLEAR(data);
  return data;
}

// find_places(beams, invalid, places) fills `places`. `invalid` may be empty.
PyObject* find_places(PyObject*, PyObject* arguments) {
  Buffer beams, invalid, places;
  if (!PyArg_ParseTuple(arguments, "y*y*w*", &beams, &invalid, &places)) return nullptr;
  const size_t count = beams.len / 2;
  if (!beams.holds(count, 2) || !places.holds(count, 4) || (invalid.len && !invalid.holds(count, 1))) return misfit();
  const uint8_t* flags = invalid.len ? invalid.as<uint8_t>() : nullptr;
  if (!run([&] { series::find_places(beams.as<uint16_t>(), flags, count, places.as<uint32_t>()); })) return nullptr;
  Py_RETURN_NONE;
}

// round_floats(values, invalid, fill, out) fills `out`. The values are floats or doubles, and `invalid` may be empty.
PyObject* round_floats(PyObject*, PyObject* arguments) {
  Buffer values, invalid, out;
  unsigned int fill;
  if (!PyArg_ParseTuple(arguments, "y*y*Iw*", &values, &invalid, &fill, &out)) return nullptr;
  const size_t count = out.len / 4;
  if (!out.holds(count, 4) || !(values.holds(count, 4) || values.holds(count, 8)) ||
      (invalid.len && !invalid.holds(count, 1))) {
    return misfit();
  }
  const uint8_t* flags = invalid.len ? invalid.as<uint8_t>() : nullptr;
  uint32_t* bits = out.as<uint32_t>();
  auto work = [&](auto* floats) { run([&] { guesses::round_floats(floats, count, flags, fill, bits); }); };
  values.holds(count, 4) ? work(values.as<float>()) : work(values.as<double>());
  Py_RETURN_NONE;
}

// line(numbers, beams, values, out) fills `out`. The numbers are a slope and the bases; one base needs no beams.
PyObject* line(PyObject*, PyObject* arguments) {
  Buffer numbers, beams, values, out;
  if (!PyArg_ParseTuple(arguments, "y*y*y*w*", &numbers, &beams, &values, &out)) return nullptr;
  const size_t count = values.len / 4;
  if (numbers.len < 16 || !numbers.has_rows(1, 8) || (numbers.len > 16 && !beams.holds(count, 2)) ||
      !values.holds(count, 4) || !out.holds(count, 8)) {
    return misfit();
  }
  const double* slope = numbers.as<double>();
  const size_t last = numbers.len / 8 - 2;
  run([&] {
    guesses::line(values.as<int32_t>(), count, *slope, slope + 1, last, beams.as<uint16_t>(), out.as<double>());
  });
  Py_RETURN_NONE;
}

constexpr Py_ssize_t kMaxSteps = 1 << 24;

// One of no steps if the buffers are no circle.
beams::Circle circle_of(const Buffer& cosines, const Buffer& sines) {
  bool fits = cosines.has_rows(1, 8) && sines.holds(cosines.len / 8, 8) && cosines.len / 8 <= kMaxSteps;
  return {cosines.as<double>(), sines.as<double>(), fits ? int32_t(cosines.len / 8) : 0};
}

// place_points(model, beams, cosines, sines, q, k, points) fills `points`.
PyObject* place_points(PyObject*, PyObject* arguments) {
  Buffer model, numbers, cosines, sines, q, k, points;
  if (!PyArg_ParseTuple(arguments, "y*y*y*y*y*y*w*", &model, &numbers, &cosines, &sines, &q, &k, &points)) {
    return nullptr;
  }
  const size_t count = q.len / 4;
  const beams::Circle circle = circle_of(cosines, sines);
  if (!circle.steps || !model.len || !model.has_rows(beams::kModelRows, 8) || !numbers.holds(count, 2) ||
      !q.holds(count, 4) || !k.holds(count, 4) || !points.holds(3 * count, 8)) {
    return misfit();
  }
  beams::ByBeam<double> rows{model.as<double>(), model.len / (8 * beams::kModelRows), numbers.as<uint16_t>()};
  run([&] { beams::place(rows, circle, q.as<int32_t>(), k.as<int32_t>(), count, points.as<double>()); });
  Py_RETURN_NONE;
}

// locate_points(inverse, beams, steps, x, y, z, out) fills `out` with a row of q and one of k.
PyObject* locate_points(PyObject*, PyObject* arguments) {
  Py_ssize_t steps;
  Buffer inverse, numbers, x, y, z, out;
  if (!PyArg_ParseTuple(arguments, "y*y*ny*y*y*w*", &inverse, &numbers, &steps, &x, &y, &z, &out)) return nullptr;
  const size_t count = x.len / 4;
  if (steps < 1 || steps > kMaxSteps || !inverse.len || !inverse.has_rows(beams::kInverseRows) ||
      !numbers.holds(count, 2) || !x.holds(count, 4) || !y.holds(count, 4) || !z.holds(count, 4) ||
      !out.holds(2 * count, 4)) {
    return misfit();
  }
  beams::ByBeam<float> rows{inverse.as<float>(), inverse.len / (4 * beams::kInverseRows), numbers.as<uint16_t>()};
  int32_t* q = out.as<int32_t>();
  run([&] { beams::locate(rows, int32_t(steps), x.as<float>(), y.as<float>(), z.as<float>(), count, q, q + count); });
  Py_RETURN_NONE;
}

// cosine_and_sine(cosines, sines, angles, out) fills `out`.
PyObject* cosine_and_sine(PyObject*, PyObject* arguments) {
  Buffer cosines, sines, angles, out;
  if (!PyArg_ParseTuple(arguments, "y*y*y*w*", &cosines, &sines, &angles, &out)) return nullptr;
  const size_t count = angles.len / 8;
  const beams::Circle circle = circle_of(cosines, sines);
  if (!circle.steps || !angles.holds(count, 8) || !out.holds(2 * count, 8)) return misfit();
  run([&] { beams::cosine_and_sine(circle, angles.as<double>(), count, out.as<double>()); });
  Py_RETURN_NONE;
}

PyMethodDef methods[] = {{"split_level", split_level, METH_VARARGS, nullptr},
                         {"count_overflows", count_overflows, METH_VARARGS, nullptr},
                         {"join_level", join_level, METH_VARARGS, nullptr},
                         {"unfold", unfold, METH_VARARGS, nullptr},
                         {"put_columns", put_columns, METH_VARARGS, nullptr},
                         {"find_places", find_places, METH_VARARGS, nullptr},
                         {"round_floats", round_floats, METH_VARARGS, nullptr},
                         {"line", line, METH_VARARGS, nullptr},
                         {"take_columns", take_columns, METH_VARARGS, nullptr},
                         {"fold", fold, METH_VARARGS, nullptr},
                         {"place_points", place_points, METH_VARARGS, nullptr},
                         {"locate_points", locate_points, METH_VARARGS, nullptr},
                         {"cosine_and_sine", cosine_and_sine, METH_VARARGS, nullptr},
                         {"find_moves", follow<true>, METH_VARARGS, nullptr},
                         {"find_points", follow<false>, METH_VARARGS, nullptr},
                         {"encode_modelled", encode_modelled, METH_VARARGS, nullptr},
                         {"decode_modelled", decode_modelled, METH_VARARGS, nullptr},
                         {nullptr, nullptr, 0, nullptr}};
PyModuleDef module = {PyModuleDef_HEAD_INIT, "_clouds", nullptr, -1, methods, nullptr, nullptr, nullptr, nullptr};

}  // namespace

PyMODINIT_FUNC PyInit__clouds() { return PyModule_Create(&module); }
