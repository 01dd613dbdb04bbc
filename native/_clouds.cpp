// The Python module smart_recorder._clouds: the loops of the codec `best` that numpy runs slowly or not at all.
// hyperframe/codecs/best decodes without it.
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <new>

#include "levels.hpp"
#include "rans.hpp"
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
};

PyObject* misfit() { return PyErr_Format(PyExc_ValueError, "the arguments do not fit each other"); }

// Lets other threads run meanwhile. False, with the error set, if memory ran out.
template <typename Work>
bool run(Work work) {
  bool is_done = true;
  PyThreadState* thread = PyEval_SaveThread();
  try {
    work();
  } catch (const std::bad_alloc&) {
    is_done = false;
  }
  PyEval_RestoreThread(thread);
  return is_done || PyErr_NoMemory();
}

// find_moves(model, points, moves) and find_points(model, moves, points) fill their last argument.
template <bool kEncode>
PyObject* follow(PyObject*, PyObject* arguments) {
  Buffer numbers, source, target;
  if (!PyArg_ParseTuple(arguments, "y*y*w*", &numbers, &source, &target)) return nullptr;
  const Buffer &points = kEncode ? source : target, &moves = kEncode ? target : source;
  size_t count = points.len / (4 * trace::kAxes);
  trace::Model model;
  if (numbers.len != sizeof model || !points.has_rows(trace::kAxes) || !moves.has_rows(trace::kMoves) ||
      moves.len / (4 * trace::kMoves) != count) {
    return misfit();
  }
  std::memcpy(&model, numbers.buf, sizeof model);
  run([&] { trace::follow<kEncode>(model, points.as<int32_t>(), moves.as<int32_t>(), count); });
  Py_RETURN_NONE;
}

// encode_modelled(kind, values) gives the numbers of contexts and tokens, the weights, the words and the extra bits.
PyObject* encode_modelled(PyObject*, PyObject* arguments) {
  using namespace rans;
  constexpr decltype(&encode<kNone>) kCoders[] = {encode<kNone>, encode<kLevel>, encode<kPrevious>, encode<kRepeats>};
  unsigned char kind;
  Buffer values;
  if (!PyArg_ParseTuple(arguments, "by*", &kind, &values)) return nullptr;
  if (kind >= kContextKinds || !values.has_rows(1) || !values.len || values.len > 1 << 28) return misfit();
  Coded out;
  if (!run([&] { kCoders[kind](values.as<uint32_t>(), values.len / 4, out); })) return nullptr;
  return Py_BuildValue("IIy#y#y#", out.contexts, out.tokens, out.weights.data(), Py_ssize_t(out.weights.size()),
                       out.words, Py_ssize_t(out.words_size), out.bits, Py_ssize_t(out.bits_size));
}

// decode_modelled(kind, tokens, weights, words, bits, values) fills `values`, and says whether the data was sound.
PyObject* decode_modelled(PyObject*, PyObject* arguments) {
  using namespace rans;
  constexpr decltype(&decode<kNone>) kCoders[] = {decode<kNone>, decode<kLevel>, decode<kPrevious>, decode<kRepeats>};
  unsigned char kind, tokens;
  Buffer weights, words, bits, values;
  if (!PyArg_ParseTuple(arguments, "bby*y*y*w*", &kind, &tokens, &weights, &words, &bits, &values)) return nullptr;
  const uint8_t *first = weights.as<uint8_t>(), *last = first + weights.len;
  if (kind >= kContextKinds || !tokens || tokens > kTokens || weights.len % tokens || weights.len / tokens > kTokens ||
      !weights.len || *std::max_element(first, last) > kMaxWeight || !values.has_rows(1)) {
    return misfit();
  }
  bool is_sound = false;
  auto work = [&] {
    Coded in{uint32_t(weights.len / tokens), tokens, {first, last}, nullptr, words.as<uint8_t>(), bits.as<uint8_t>(),
             uint32_t(words.len), uint32_t(bits.len)};
    is_sound = kCoders[kind](in, values.as<uint32_t>(), values.len / 4);
  };
  return run(work) ? PyBool_FromLong(is_sound) : nullptr;
}

// split_level(size, bits, values, symbols, rest) fills the last two, and gives the number of values in `rest`.
PyObject* split_level(PyObject*, PyObject* arguments) {
  using namespace levels;
  unsigned char size, bits;
  Buffer values, symbols, rest;
  if (!PyArg_ParseTuple(arguments, "bby*w*w*", &size, &bits, &values, &symbols, &rest)) return nullptr;
  auto is_known = [](unsigned number) { return number == 1 || number == 2 || number == 4 || number == 8; };
  if (!is_known(size) || !is_known(bits) || !values.has_rows(1, size) || !rest.has_rows(1, size) ||
      rest.len != values.len || symbols.len != (values.len / size * bits + 7) / 8) {
    return misfit();
  }
  auto work = size == 1 ? split<uint8_t> : size == 2 ? split<uint16_t> : size == 4 ? split<uint32_t> : split<uint64_t>;
  size_t kept = 0;
  run([&] { kept = work(bits, values.buf, values.len / size, symbols.as<uint8_t>(), rest.buf); });
  return PyLong_FromSize_t(kept);
}

PyMethodDef methods[] = {{"split_level", split_level, METH_VARARGS, nullptr},
                         {"find_moves", follow<true>, METH_VARARGS, nullptr},
                         {"find_points", follow<false>, METH_VARARGS, nullptr},
                         {"encode_modelled", encode_modelled, METH_VARARGS, nullptr},
                         {"decode_modelled", decode_modelled, METH_VARARGS, nullptr},
                         {nullptr, nullptr, 0, nullptr}};
PyModuleDef module = {PyModuleDef_HEAD_INIT, "_clouds", nullptr, -1, methods, nullptr, nullptr, nullptr, nullptr};

}  // namespace

PyMODINIT_FUNC PyInit__clouds() { return PyModule_Create(&module); }
