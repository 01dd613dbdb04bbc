// The Python module smart_recorder._udp. udp/capture.py is its one user.
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "udp_capture.hpp"

namespace {

constexpr const char* kCapsule = "smart_recorder.UdpCapture";

UdpCapture* capture_in(PyObject* capsule) { return static_cast<UdpCapture*>(PyCapsule_GetPointer(capsule, kCapsule)); }

// Runs `action` without the GIL. Returns false with a Python error set.
template <typename Action>
bool call(Action action) {
  int error = 0;
  PyThreadState* thread = PyEval_SaveThread();
  try {
    action();
  } catch (const std::system_error& exception) {
    error = exception.code().value();
  } catch (const std::bad_alloc&) {
    error = ENOMEM;
  }
  PyEval_RestoreThread(thread);
  errno = error;
  if (error) PyErr_SetFromErrno(PyExc_OSError);
  return !error;
}

PyObject* start(PyObject*, PyObject* arguments) {
  int socket, buffer;
  Py_ssize_t max_waiting;
  if (!PyArg_ParseTuple(arguments, "iin", &socket, &buffer, &max_waiting)) return nullptr;
  std::unique_ptr<UdpCapture> capture;
  if (!call([&] { capture = std::make_unique<UdpCapture>(socket, buffer, max_waiting); })) return nullptr;
  PyObject* capsule = PyCapsule_New(capture.get(), kCapsule, [](PyObject* self) { delete capture_in(self); });
  if (!capsule) return nullptr;
  UdpCapture* started = capture.release();
  return Py_BuildValue("NlL", capsule, started->thread_id(), static_cast<long long>(started->capacity()));
}

PyObject* stop(PyObject*, PyObject* capsule) {
  UdpCapture* capture = capture_in(capsule);
  return capture && call([&] { capture->stop(); }) ? Py_NewRef(Py_None) : nullptr;
}

PyObject* take(PyObject*, PyObject* arguments) {
  PyObject* capsule;
  const char* address;
  unsigned short port;
  if (!PyArg_ParseTuple(arguments, "OsH", &capsule, &address, &port)) return nullptr;
  UdpCapture* capture = capture_in(capsule);
  if (!capture) return nullptr;
  UdpCapture::Taken taken = capture->take();
  std::unique_ptr<PyObject, decltype(&Py_DecRef)> messages(PyList_New(taken.batches.size()), Py_DecRef);
  if (!messages) return nullptr;

  // The bytes objects are made with the GIL, and filled without it.
  std::vector<char*> places;
  for (const Packets& batch : taken.batches) {
    PyObject* data = PyBytes_FromStringAndSize(nullptr, batch.serialize(address, port, nullptr));
    PyObject* message = Py_BuildValue("LN", static_cast<long long>(batch.datagrams.back().time), data);
    if (!message) return nullptr;
    PyList_SET_ITEM(messages.get(), places.size(), message);
    places.push_back(PyBytes_AS_STRING(data));
  }
  auto fill = [&] {
    for (size_t n = 0; n < places.size(); ++n) taken.batches[n].serialize(address, port, places[n]);
    capture->recycle(taken.batches);
  };
  if (!places.empty() && !call(fill)) return nullptr;
  return Py_BuildValue("OK", messages.get(), static_cast<unsigned long long>(taken.dropped));
}

PyMethodDef methods[] = {
    {"start", start, METH_VARARGS, "start(descriptor, buffer, max_waiting_bytes) -> (capture, thread's id, capacity)"},
    {"stop", stop, METH_O, "stop(capture)"},
    {"take", take, METH_VARARGS, "take(capture, address, port) -> ([(last packet's time, message)], packets dropped)"},
    {nullptr, nullptr, 0, nullptr},
};

PyModuleDef module = {PyModuleDef_HEAD_INIT, "_udp", nullptr, -1, methods, nullptr, nullptr, nullptr, nullptr};

}  // namespace

PyMODINIT_FUNC PyInit__udp() { return PyModule_Create(&module); }
