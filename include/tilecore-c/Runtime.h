//===- Runtime.h - C API of the runtime -----------------------------------===//
//
// This API requires neither MLIR nor LLVM. A function that fails returns NULL
// or a nonzero status, and `tilecoreGetError` then returns the error message.
// On a GPU, any thread may make any call.
//
//===----------------------------------------------------------------------===//

#ifndef TILECORE_C_RUNTIME_H
#define TILECORE_C_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// A GPU, or the simulator.
typedef struct TilecoreDevice TilecoreDevice;
typedef struct TilecoreFunction TilecoreFunction;
/// A function for one or more targets, as stored in an exported object file.
typedef struct TilecoreBundle TilecoreBundle;

enum { TILECORE_MAX_RANK = 8, TILECORE_CURRENT_GPU = -1 };

typedef enum TilecoreType {
  TILECORE_F32,
  TILECORE_F16,
  TILECORE_BF16,
  TILECORE_E4M3,
  TILECORE_E5M2,
  TILECORE_E8M0,
  TILECORE_E2M1X2,
  TILECORE_I8,
  TILECORE_I16,
  TILECORE_I32,
  TILECORE_I64,
  TILECORE_F64,
  /// One byte that holds 0 or 1. An array of it is accepted for `TILECORE_I8`.
  TILECORE_BOOL,
  /// The e4m3 of MI300: a bias of 8, and NaN in place of -0.
  TILECORE_E4M3FNUZ,
} TilecoreType;

/// An array on the device, or a scalar.
typedef struct TilecoreOperand {
  /// A `TilecoreType`.
  uint32_t type;
  /// 0 for a scalar.
  uint32_t rank;
  /// An array's address, an integer's value or a float's bits.
  uint64_t data;
  int64_t sizes[TILECORE_MAX_RANK];
  /// In elements.
  int64_t strides[TILECORE_MAX_RANK];
} TilecoreOperand;

/// A stream-ordered allocator, such as a framework's caching allocator. Any
/// thread that calls a function may invoke it.
typedef struct TilecoreAllocator {
  /// The first argument of both callbacks.
  void *context;
  /// Returns the address of `bytes` bytes of device memory, aligned to 256,
  /// that later work on `stream` can use; or 0 on failure.
  uint64_t (*allocate)(void *context, size_t bytes, void *stream);
  /// Work that is already enqueued on `stream` may still use the memory.
  void (*free)(void *context, uint64_t address, void *stream);
} TilecoreAllocator;

/// Returns the message of the calling thread's last error, which is valid until
/// its next error.
const char *tilecoreGetError(void);

/// Opens a GPU that runs `target`, such as "sm_90a".
TilecoreDevice *tilecoreOpenGpu(const char *target, int ordinal);
/// Opens a GPU that runs one of the targets of `bundle`.
TilecoreDevice *tilecoreOpenGpuForBundle(const TilecoreBundle *bundle,
                                         int ordinal);
/// Functions that were loaded on the device stay usable.
void tilecoreCloseDevice(TilecoreDevice *device);

/// Sets the workspace allocator of the device's functions to a copy of
/// `allocator`, or restores the runtime's if it is NULL. No call may be in
/// progress.
int tilecoreSetWorkspaceAllocator(TilecoreDevice *device,
                                  const TilecoreAllocator *allocator);

/// Allocate and free device memory, for callers with no allocator of their own;
/// operands may also use any address from the driver. Both are ordered with the
/// work of `stream`, a `CUstream` or `hipStream_t`, where NULL is the default
/// stream.
int tilecoreAllocate(TilecoreDevice *device, size_t bytes, void *stream,
                     uint64_t *address);
int tilecoreFree(TilecoreDevice *device, uint64_t address, void *stream);
/// Copies follow earlier work of the default stream and finish on return.
int tilecoreCopyToDevice(TilecoreDevice *device, uint64_t destination,
                         const void *source, size_t bytes);
int tilecoreCopyToHost(TilecoreDevice *device, void *destination,
                       uint64_t source, size_t bytes);
int tilecoreSynchronize(TilecoreDevice *device, void *stream);

/// Returns a dense array with stride 1 in dimension `contiguousDim`. If `sizes`
/// or `contiguousDim` is invalid, every call rejects the returned operand.
TilecoreOperand tilecoreMakeArray(TilecoreType type, uint64_t address,
                                  uint32_t rank, const int64_t *sizes,
                                  uint32_t contiguousDim);
TilecoreOperand tilecoreMakeInteger(TilecoreType type, int64_t value);
/// Returns the scalar of `type` that is nearest to `value`.
TilecoreOperand tilecoreMakeFloat(TilecoreType type, double value);

/// `manifest` is JSON. `code` is a cubin, PTX or an AMD code object.
TilecoreFunction *tilecoreLoadFunction(TilecoreDevice *device,
                                       const char *manifest, const void *code,
                                       size_t codeBytes);
/// Like `tilecoreLoadFunction`, with the file that `kernel-compile --data`
/// wrote.
TilecoreFunction *
tilecoreLoadFunctionWithData(TilecoreDevice *device, const char *manifest,
                             const void *code, size_t codeBytes,
                             const void *data, size_t dataBytes);
/// Loads the code for the newest target that the device runs.
TilecoreFunction *tilecoreLoadBundle(TilecoreDevice *device,
                                     const TilecoreBundle *bundle);
/// The function's launches must have finished.
void tilecoreUnloadFunction(TilecoreFunction *function);

/// `operands` holds the arguments, then the results. Sets the type, rank, sizes
/// and dense strides of each result; the caller sets its address.
int tilecoreInferResults(const TilecoreFunction *function,
                         TilecoreOperand *operands, size_t count);

/// Enqueues the function's launches on `stream`.
int tilecoreCall(const TilecoreFunction *function,
                 const TilecoreOperand *operands, size_t count, void *stream);

#ifdef __cplusplus
}
#endif

#endif // TILECORE_C_RUNTIME_H
