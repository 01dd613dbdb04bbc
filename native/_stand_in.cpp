// The Python module smart_recorder._stand_in. nodes/stand_in.py is its one user, and says what a stand-in is for.
//
// It copies the structs of a real type support, as their installed headers declare them, and changes name and hash.
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <rosidl_runtime_c/message_type_support_struct.h>

#include <cstring>
#include <string>
#include <type_traits>

// A ROS 2 may be built without either kind of type support, and then has no middleware that asks for it.
#if __has_include(<rosidl_typesupport_fastrtps_cpp/message_type_support.h>)
#include <rosidl_typesupport_fastrtps_cpp/message_type_support.h>
#define HAS_FASTRTPS
#endif
#if __has_include(<rosidl_typesupport_introspection_c/message_introspection.h>)
#include <rosidl_typesupport_introspection_c/message_introspection.h>
#define HAS_INTROSPECTION
#endif

namespace {

using TypeSupport = rosidl_message_type_support_t;
constexpr Py_ssize_t kHashSize = 32;

// Humble has no type hashes.
#ifdef ROSIDL_TYPE_HASH_SIZE
using Hash = rosidl_type_hash_t;
#else
struct Hash {
  uint8_t version, value[kHashSize];
};
#endif

// From Lyrical on, a type support says whether its type has a uint8[].
template <typename Data, typename = void>
constexpr bool kKnowsBuffers = false;
template <typename Data>
constexpr bool kKnowsBuffers<Data, std::void_t<decltype(Data::has_buffer_fields)>> = true;

// A type support, with the `Data` that it points to.
template <typename Data>
struct Copy {
  Data data{};  // first, so that the handle's pointer to it also leads to the hash
  Hash hash{};
  TypeSupport handle{};

  void fill(const TypeSupport& model, const Data& new_data, const Hash& new_hash) {
    data = new_data;
    hash = new_hash;
    handle = model;
    handle.data = &data;
#ifdef ROSIDL_TYPE_HASH_SIZE
    handle.get_type_hash_func = [](const TypeSupport* self) { return &static_cast<const Copy*>(self->data)->hash; };
#endif
  }
};

class StandIn {
 public:
  StandIn(const TypeSupport* model, const std::string& package, const std::string& kind, const char* name,
          const Hash& hash, bool shows_fields)
      : model_(model),
        cpp_namespace_(package + "::" + kind),
        c_namespace_(package + "__" + kind),
        name_(name),
        shows_fields_(shows_fields) {
    root_.fill(*model, this, hash);
    root_.handle.func = [](const TypeSupport* self, const char* identifier) {
      return (*static_cast<StandIn* const*>(self->data))->find(identifier);
    };
  }

  TypeSupport* handle() { return &root_.handle; }

 private:
  // The middleware asks for the kind of type support that it works with. Null says that there is none.
  const TypeSupport* find([[maybe_unused]] const std::string& identifier) {
#ifdef HAS_FASTRTPS
    if (identifier == "rosidl_typesupport_fastrtps_c") return renamed(fastrtps_, identifier, cpp_namespace_);
#endif
#ifdef HAS_INTROSPECTION
    if (identifier == "rosidl_typesupport_introspection_c" && shows_fields_) {
      return renamed(introspection_, identifier, c_namespace_);
    }
#endif
    return nullptr;
  }

  template <typename Data>
  const TypeSupport* renamed(Copy<Data>& copy, const std::string& identifier, const std::string& name_space) {
    if (!copy.handle.data) {
      const TypeSupport* model = model_->func(model_, identifier.c_str());
      if (!model) return nullptr;
      copy.fill(*model, *static_cast<const Data*>(model->data), root_.hash);
      copy.data.message_namespace_ = name_space.c_str();
      copy.data.message_name_ = name_.c_str();
      if constexpr (kKnowsBuffers<Data>) copy.data.has_buffer_fields = false;
    }
    return &copy.handle;
  }

  const TypeSupport* model_;
  const std::string cpp_namespace_, c_namespace_, name_;
  const bool shows_fields_;
  Copy<StandIn*> root_;
#ifdef HAS_FASTRTPS
  Copy<message_type_support_callbacks_t> fastrtps_;  // for Fast DDS and Zenoh
#endif
#ifdef HAS_INTROSPECTION
  Copy<rosidl_typesupport_introspection_c__MessageMembers> introspection_;  // for Cyclone and Fast DDS 2
#endif
};

PyObject* create(PyObject*, PyObject* arguments) {
  PyObject* capsule;
  const char *package, *kind, *name, *value;
  Py_ssize_t size;
  Hash hash{};
  int shows_fields;
  if (!PyArg_ParseTuple(arguments, "Osssby#p", &capsule, &package, &kind, &name, &hash.version, &value, &size,
                        &shows_fields)) {
    return nullptr;
  }
  if (size != kHashSize) return PyErr_Format(PyExc_ValueError, "a hash has %zd bytes, not %zd", kHashSize, size);
  std::memcpy(hash.value, value, kHashSize);
  auto* model = static_cast<const TypeSupport*>(PyCapsule_GetPointer(capsule, nullptr));
  if (!model) return nullptr;
  try {
    // Never freed, like a real one: the middleware may point into it after the last subscription has gone.
    return PyCapsule_New((new StandIn(model, package, kind, name, hash, shows_fields))->handle(), nullptr, nullptr);
  } catch (const std::bad_alloc&) {
    return PyErr_NoMemory();
  }
}

PyObject* hash_of(PyObject*, PyObject* capsule) {
  auto* type = static_cast<const TypeSupport*>(PyCapsule_GetPointer(capsule, nullptr));
  if (!type) return nullptr;
  Hash hash{};
#ifdef ROSIDL_TYPE_HASH_SIZE
  if (type->get_type_hash_func) hash = *type->get_type_hash_func(type);
#endif
  return Py_BuildValue("By#", hash.version, hash.value, kHashSize);
}

PyObject* knows_buffers(PyObject*, PyObject*) {
#ifdef HAS_FASTRTPS
  return PyBool_FromLong(kKnowsBuffers<message_type_support_callbacks_t>);
#else
  Py_RETURN_FALSE;
#endif
}

PyMethodDef methods[] = {
    {"knows_buffers", knows_buffers, METH_NOARGS, nullptr},
    {"create", create, METH_VARARGS, nullptr},
    {"hash_of", hash_of, METH_O, nullptr},
    {nullptr, nullptr, 0, nullptr},
};

PyModuleDef module = {PyModuleDef_HEAD_INIT, "_stand_in", nullptr, -1, methods, nullptr, nullptr, nullptr, nullptr};

}  // namespace

PyMODINIT_FUNC PyInit__stand_in() { return PyModule_Create(&module); }
