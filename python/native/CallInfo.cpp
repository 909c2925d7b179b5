//===- CallInfo.cpp - The arguments of a call, read without Python --------===//

#include "CallInfo.h"
#include "Plan.h"

#include "llvm/ADT/STLExtras.h"

#include <bit>
#include <cmath>
#include <utility>

namespace nb = nanobind;
using namespace tilecore::python;

namespace {
struct Library : TensorLibrary {
  const DLPackExchangeAPI *api = nullptr;
  /// The descriptors of two members. Looking them up by name for each tensor
  /// would cost as much as calling them.
  nb::object requiresGrad = types.at(0).attr("requires_grad");
  nb::object isNegated = types.at(0).attr("is_neg");
};
} // namespace

/// Never destroyed, as the interpreter may be gone by then.
static Library *library = nullptr;

void tilecore::python::setTensorLibrary(TensorLibrary hooks) {
  const auto *api = static_cast<const DLPackExchangeAPI *>(
      PyCapsule_GetPointer(hooks.exchangeApi.ptr(), "dlpack_exchange_api"));
  if (!api)
    throw nb::python_error();
  if (api->header.version.major == DLPACK_MAJOR_VERSION &&
      api->dltensor_from_py_object_no_sync)
    library = new Library{std::move(hooks), api};
}

const TensorLibrary &tilecore::python::getTensorLibrary() { return *library; }

nb::object tilecore::python::takeOrThrow(PyObject *result) {
  if (!result)
    throw nb::python_error();
  return nb::steal(result);
}

bool tilecore::python::isInDefaultMode() {
  return library &&
         llvm::all_of(
             library->defaultModeConditions, [](const auto &condition) {
               return takeOrThrow(PyObject_CallNoArgs(condition.first.ptr()))
                   .is(condition.second);
             });
}

static llvm::ArrayRef<PyObject *> getItems(nb::handle tuple) {
  return {PySequence_Fast_ITEMS(tuple.ptr()),
          static_cast<size_t>(PyTuple_GET_SIZE(tuple.ptr()))};
}

static bool describeTensor(nb::handle object, DLTensor &tensor) {
  if (library->api->dltensor_from_py_object_no_sync(object.ptr(), &tensor) == 0)
    return tensor.ndim == 0 || tensor.strides;
  PyErr_Clear();
  return false;
}

static uint64_t getAddress(const DLTensor &tensor) {
  return reinterpret_cast<uint64_t>(tensor.data) + tensor.byte_offset;
}

bool CallInfo::addTensor(nb::handle object) {
  descrgetfunc getProperty = Py_TYPE(library->requiresGrad.ptr())->tp_descr_get;
  bool requiresGradient =
      takeOrThrow(getProperty(library->requiresGrad.ptr(), object.ptr(),
                              object.type().ptr()))
          .is(Py_True) &&
      library->isGradEnabled().is(Py_True);
  // DLPack describes a lazily negated view as if it were its base.
  nb::object isNegated =
      takeOrThrow(PyObject_CallOneArg(library->isNegated.ptr(), object.ptr()));
  DLTensor tensor;
  if (requiresGradient || !isNegated.is(Py_False) ||
      !describeTensor(object, tensor))
    return false;
  device = tensor.device;
  data.push_back(getAddress(tensor));
  key.append({std::bit_cast<int64_t>(device),
              std::bit_cast<int32_t>(tensor.dtype), tensor.ndim});
  inputs.push_back(static_cast<int64_t>(data.back() % Plan::kMaxAlignment));
  inputs.append(tensor.shape, tensor.shape + tensor.ndim);
  inputs.append(tensor.strides, tensor.strides + tensor.ndim);
  return true;
}

bool CallInfo::addArgument(nb::handle argument) {
  PyObject *object = argument.ptr();
  key.push_back(reinterpret_cast<int64_t>(Py_TYPE(object)));
  if (llvm::any_of(library->types,
                   [&](nb::handle type) { return argument.type().is(type); }))
    return addTensor(argument);
  // A number outside the range of a 32-bit type selects another program.
  int64_t bits = argument.is(Py_True);
  if (PyFloat_CheckExact(object)) {
    double real = PyFloat_AsDouble(object);
    key.push_back(std::isfinite(real) && real != 0 &&
                  !std::isnormal(static_cast<float>(real)));
    bits = std::bit_cast<int64_t>(real);
  } else if (PyLong_CheckExact(object) && nb::try_cast(argument, bits)) {
    key.push_back(std::in_range<int32_t>(bits));
  } else if (!argument.is_none() && !PyBool_Check(object)) {
    return false;
  }
  data.push_back(bits);
  inputs.push_back(bits);
  return true;
}

bool CallInfo::read(nb::handle request, nb::handle settings) {
  if (!library || !PyTuple_Check(request.ptr()))
    return false;
  llvm::ArrayRef<PyObject *> fields = getItems(request);
  if (fields.size() != 4 || !PyTuple_Check(fields[2]))
    return false;
  configuration = {fields[0], fields[1], fields[3], settings};
  arguments = getItems(fields[2]);
  for (nb::handle item : configuration) {
    key.push_back(PyObject_Hash(item.ptr()));
    if (key.back() == -1) {
      PyErr_Clear();
      return false;
    }
  }
  return llvm::all_of(
      arguments, [&](PyObject *argument) { return addArgument(argument); });
}

static bool isSameItem(nb::handle x, nb::handle y) {
  if (x.is(y))
    return true;
  if (!x.type().is(y.type()))
    return false;
  return PyTuple_Check(x.ptr())
             ? std::ranges::equal(getItems(x), getItems(y), isSameItem)
             : x.equal(y);
}

bool CallInfo::hasConfiguration(const Configuration<nb::object> &other) const {
  return std::ranges::equal(other, configuration, isSameItem);
}

std::optional<uint64_t> CallInfo::findAddress(nb::handle object) const {
  DLTensor tensor;
  if (!describeTensor(object, tensor) ||
      std::bit_cast<int64_t>(tensor.device) != std::bit_cast<int64_t>(device))
    return std::nullopt;
  return getAddress(tensor);
}

void *CallInfo::getCurrentStream() const {
  void *stream = nullptr;
  if (device.device_type != kDLCPU &&
      library->api->current_work_stream(device.device_type, device.device_id,
                                        &stream) != 0)
    throw nb::python_error();
  return stream;
}
