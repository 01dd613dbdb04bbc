// The Python module smart_recorder._receiver. nodes/receiver.py is its one user, and documents its calls.
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "receiver.hpp"

namespace {

constexpr const char* kCapsule = "smart_recorder.Receiver";
using Handle = std::unique_ptr<Receiver>;  // empty once it is closed

// Blocks are bytes objects. The GIL is taken only for the moment in which a large one is made.
class TakenAsBytes : public Taken {
 public:
  PyObject* blocks = Py_BuildValue("[O]", Py_None);
  bool has_failed = !blocks;

  ~TakenAsBytes() override {
    Py_XDECREF(blocks);
    Py_XDECREF(last_);
  }

  uint8_t* allocate(size_t size) override {
    PyGILState_STATE state = PyGILState_Ensure();
    Py_XSETREF(last_, PyBytes_FromStringAndSize(nullptr, size));
    has_failed = has_failed || !last_ || PyList_Append(blocks, last_) < 0;
    PyGILState_Release(state);
    ++count_;
    return has_failed ? nullptr : reinterpret_cast<uint8_t*>(PyBytes_AS_STRING(last_));
  }

  int64_t last_block() const override { return count_; }

 private:
  PyObject* last_ = nullptr;
  int64_t count_ = 0;
};

// Runs `action` on the capsule's receiver, without the GIL. Returns false with a Python error set.
template <typename Action>
bool call(PyObject* capsule, Action action) {
  auto* handle = static_cast<Handle*>(PyCapsule_GetPointer(capsule, kCapsule));
  if (!handle) return false;
  std::string error = *handle ? "" : "the receiver is closed";
  PyThreadState* thread = PyEval_SaveThread();
  try {
    if (*handle) action(*handle);
  } catch (const std::exception& exception) {
    error = exception.what();
  }
  PyEval_RestoreThread(thread);
  if (!error.empty()) PyErr_SetString(PyExc_RuntimeError, error.c_str());
  return error.empty();
}

PyObject* none_if(bool has_succeeded) { return has_succeeded ? Py_NewRef(Py_None) : nullptr; }

PyObject* open_receiver(PyObject*, PyObject* node_address) {
  auto* node = static_cast<rcl_node_t*>(PyLong_AsVoidPtr(node_address));
  if (PyErr_Occurred()) return nullptr;
  // A receiver that was never closed is leaked, since its node may be gone by now.
  auto forget = [](PyObject* capsule) {
    auto* handle = static_cast<Handle*>(PyCapsule_GetPointer(capsule, kCapsule));
    if (!*handle) delete handle;
  };
  try {
    check(rcl_node_is_valid(node) ? RCL_RET_OK : RCL_RET_NODE_INVALID);
    return PyCapsule_New(new Handle(std::make_unique<Receiver>(node)), kCapsule, forget);
  } catch (const std::exception& exception) {
    PyErr_SetString(PyExc_RuntimeError, exception.what());
    return nullptr;
  }
}

PyObject* close_receiver(PyObject*, PyObject* capsule) {
  auto* handle = static_cast<Handle*>(PyCapsule_GetPointer(capsule, kCapsule));
  return none_if(handle && (!*handle || call(capsule, [](Handle& receiver) { receiver.reset(); })));
}

PyObject* subscribe(PyObject*, PyObject* arguments) {
  PyObject *capsule, *type_support;
  long long number;
  const char* topic;
  int key, reliability, durability, depth;
  if (!PyArg_ParseTuple(arguments, "OLiOsiii", &capsule, &number, &key, &type_support, &topic, &reliability,
                        &durability, &depth)) {
    return nullptr;
  }
  if (depth < 1) return PyErr_Format(PyExc_ValueError, "the depth is %d, but must be 1 or more", depth);
  auto* type = static_cast<rosidl_message_type_support_t*>(PyCapsule_GetPointer(type_support, nullptr));
  if (!type) return nullptr;
  rmw_qos_profile_t qos = rmw_qos_profile_default;
  qos.depth = depth;
  qos.reliability = rmw_qos_reliability_policy_t(reliability);
  qos.durability = rmw_qos_durability_policy_t(durability);
  return none_if(call(capsule, [&](Handle& receiver) { receiver->subscribe(number, key, type, topic, qos); }));
}

PyObject* unsubscribe(PyObject*, PyObject* arguments) {
  PyObject* capsule;
  long long number;
  int key;
  if (!PyArg_ParseTuple(arguments, "OLi", &capsule, &number, &key)) return nullptr;
  return none_if(call(capsule, [&](Handle& receiver) { receiver->unsubscribe(number, key); }));
}

PyObject* expect_start(PyObject*, PyObject* arguments) {
  PyObject* capsule;
  long long number, earliest;
  const char* gid;
  Py_ssize_t size;
  if (!PyArg_ParseTuple(arguments, "OLy#L", &capsule, &number, &gid, &size, &earliest)) return nullptr;
  std::string_view publisher(gid, size);
  return none_if(call(capsule, [&](Handle& receiver) { receiver->expect_start(number, publisher, earliest); }));
}

PyObject* set_heartbeat(PyObject*, PyObject* arguments) {
  PyObject* capsule;
  long long number;
  int is_heartbeat;
  if (!PyArg_ParseTuple(arguments, "OLp", &capsule, &number, &is_heartbeat)) return nullptr;
  return none_if(call(capsule, [&](Handle& receiver) { receiver->set_heartbeat(number, is_heartbeat); }));
}

PyObject* wait_for_work(PyObject*, PyObject* arguments) {
  PyObject* capsule;
  long long timeout;
  int for_any_message, for_graph;
  if (!PyArg_ParseTuple(arguments, "OLpp", &capsule, &timeout, &for_any_message, &for_graph)) return nullptr;
  Wake wake;
  if (!call(capsule, [&](Handle& receiver) { wake = receiver->wait(timeout, for_any_message, for_graph); })) {
    return nullptr;
  }
  return Py_BuildValue("NN", PyBool_FromLong(wake.should_take), PyBool_FromLong(wake.has_graph_changed));
}

template <typename Item>
PyObject* as_bytes(const std::vector<Item>& items) {
  return PyBytes_FromStringAndSize(reinterpret_cast<const char*>(items.data()), items.size() * sizeof(Item));
}

PyObject* take(PyObject*, PyObject* capsule) {
  TakenAsBytes taken;
  if (taken.has_failed || !call(capsule, [&](Handle& receiver) { receiver->take(taken); })) return nullptr;
  if (taken.has_failed) return PyErr_NoMemory();
  PyObject* small = PyBytes_FromStringAndSize(taken.small.data(), taken.small.size());
  if (!small) return nullptr;
  PyList_SetItem(taken.blocks, 0, small);
  return Py_BuildValue("ONNN", taken.blocks, as_bytes(taken.rows), as_bytes(taken.lost), as_bytes(taken.held_back));
}

PyMethodDef methods[] = {
    {"open", open_receiver, METH_O, nullptr},
    {"close", close_receiver, METH_O, nullptr},
    {"subscribe", subscribe, METH_VARARGS, nullptr},
    {"unsubscribe", unsubscribe, METH_VARARGS, nullptr},
    {"expect_start", expect_start, METH_VARARGS, nullptr},
    {"set_heartbeat", set_heartbeat, METH_VARARGS, nullptr},
    {"wait", wait_for_work, METH_VARARGS, nullptr},
    {"take", take, METH_O, nullptr},
    {nullptr, nullptr, 0, nullptr},
};

PyModuleDef module = {PyModuleDef_HEAD_INIT, "_receiver", nullptr, -1, methods, nullptr, nullptr, nullptr, nullptr};

}  // namespace

PyMODINIT_FUNC PyInit__receiver() { return PyModule_Create(&module); }
