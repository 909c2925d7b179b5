//===- StagedOperands.h - Device copies of host operands ------------------===//

#ifndef TILECORE_PYTHON_NATIVE_STAGEDOPERANDS_H
#define TILECORE_PYTHON_NATIVE_STAGEDOPERANDS_H

#include "Processor.h"

#include "tilecore/Runtime/Signature.h"

namespace tilecore::python {

/// Arrays keep their strides. On a simulator they also keep their alignment,
/// and results and the padding between rows stay uninitialized, so that a read
/// of them is reported. On a GPU, results start as NaN.
class StagedOperands {
public:
  /// `hostOperands` must be valid for `manifest`, and their memory must outlive
  /// this object. The memory of the operands `withoutContents` is not read.
  StagedOperands(std::shared_ptr<Processor> processor,
                 const runtime::Manifest &manifest,
                 std::span<const runtime::OperandValue> hostOperands,
                 std::span<const size_t> withoutContents);
  StagedOperands(const StagedOperands &) = delete;
  StagedOperands &operator=(const StagedOperands &) = delete;
  ~StagedOperands();

  const std::vector<runtime::OperandValue> &getOperands() const {
    return deviceOperands;
  }
  /// Copies the results and the written arguments back.
  void copyToHost() const;

private:
  struct Array {
    runtime::OperandValue host;
    runtime::DeviceAddress address;
    uint32_t contiguousDim;
    bool isWritten;
    runtime::DeviceBuffer buffer;

    /// Calls `copy` with the host memory and the device address of each
    /// contiguous range.
    template <typename Copy>
    void forEachRange(const Copy &copy) const;
  };

  Array allocate(const runtime::Manifest &manifest, size_t index) const;

  std::shared_ptr<Processor> processor;
  std::vector<runtime::OperandValue> deviceOperands;
  std::vector<Array> arrays;
};

} // namespace tilecore::python

#endif // TILECORE_PYTHON_NATIVE_STAGEDOPERANDS_H
