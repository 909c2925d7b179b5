//===- CallInfo.h - The arguments of a call, read without Python ----------===//

#ifndef TILECORE_PYTHON_NATIVE_CALLINFO_H
#define TILECORE_PYTHON_NATIVE_CALLINFO_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

#include <nanobind/nanobind.h>

#include <dlpack/dlpack.h>

#include <array>
#include <optional>
#include <vector>

namespace tilecore::python {

/// The types of tensor that can be replayed, and their library's hooks.
struct TensorLibrary {
  std::vector<nanobind::object> types;
  /// A capsule with the `DLPackExchangeAPI`.
  nanobind::object exchangeApi;
  /// Returns whether `requires_grad` currently has an effect.
  nanobind::object isGradEnabled;
  /// Takes a tuple of the tensors that were overwritten.
  nanobind::object markWritten;
  /// Functions, and what each returns unless a mode such as autocast is active.
  std::vector<std::pair<nanobind::object, nanobind::object>>
      defaultModeConditions;
};
void setTensorLibrary(TensorLibrary hooks);
/// Returns false if there is no library, or one of its modes is active.
bool isInDefaultMode();
/// Requires a successful `CallInfo::read`.
const TensorLibrary &getTensorLibrary();

/// Takes ownership of the result of a Python C API call, or throws its error.
nanobind::object takeOrThrow(PyObject *result);

/// A call's operation, options, target and simulator settings.
template <typename Object>
using Configuration = std::array<Object, 4>;

struct CallInfo {
  /// Reads a tuple of the operation, its options, its arguments and the target.
  /// Returns false if the call cannot be replayed.
  bool read(nanobind::handle request, nanobind::handle settings);

  /// Unlike `==`, distinguishes 1 from 1.0 and True, which Python may reject.
  bool hasConfiguration(const Configuration<nanobind::object> &other) const;
  /// Returns the address of `tensor`, unless it is on another device.
  std::optional<uint64_t> findAddress(nanobind::handle tensor) const;
  void *getCurrentStream() const;

  Configuration<nanobind::handle> configuration;
  llvm::ArrayRef<PyObject *> arguments;
  /// The hashes of `configuration`, and each argument's type, rank and device.
  llvm::SmallVector<int64_t, 48> key;
  /// The inputs of a `ShapeProgram`. A tensor has the low bits of its address,
  /// its sizes and its strides, and any other argument its entry of `data`.
  llvm::SmallVector<int64_t, 64> inputs;
  /// For each argument, as in `OperandValue`, except that floats are f64.
  llvm::SmallVector<uint64_t, 16> data;
  DLDevice device{};

private:
  bool addArgument(nanobind::handle argument);
  bool addTensor(nanobind::handle tensor);
};

} // namespace tilecore::python

#endif // TILECORE_PYTHON_NATIVE_CALLINFO_H
