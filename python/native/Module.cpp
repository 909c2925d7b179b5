//===- Module.cpp - tilecore._native --------------------------------------===//

#include "ProcessorBindings.h"
#include "Replay.h"

#include "tilecore/Runtime/Message.h"
#include "tilecore/Runtime/Overlap.h"
#include "tilecore/Target/Target.h"
#include "tilecore/Target/TileConfigs.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <dlpack/dlpack.h>

namespace nb = nanobind;
using namespace nb::literals;
using namespace tilecore;
using namespace tilecore::python;
using namespace tilecore::runtime;

using Integers = std::vector<int64_t>;
using Operands = std::vector<OperandValue>;

namespace {
/// A copy of the descriptor in a DLPack capsule. `address` is valid while the
/// capsule is alive.
struct DLPackTensor {
  explicit DLPackTensor(const nb::capsule &capsule);

  uint64_t address;
  std::tuple<int, int> device;
  std::tuple<int, int, int> dtype;
  Integers shape, strides;
  bool readOnly = false;
};
} // namespace

DLPackTensor::DLPackTensor(const nb::capsule &capsule) {
  const DLTensor *tensor = nullptr;
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned")) {
    const auto *versioned =
        static_cast<const DLManagedTensorVersioned *>(capsule.data());
    if (versioned->version.major == DLPACK_MAJOR_VERSION)
      tensor = &versioned->dl_tensor;
    readOnly = tensor && versioned->flags & (DLPACK_FLAG_BITMASK_READ_ONLY |
                                             DLPACK_FLAG_BITMASK_IS_COPIED);
  } else if (PyCapsule_IsValid(capsule.ptr(), "dltensor")) {
    tensor = static_cast<const DLTensor *>(capsule.data());
  }
  if (!tensor || tensor->ndim < 0)
    throw nb::buffer_error("expected an unused capsule of DLPack 0 or 1");
  address = reinterpret_cast<uint64_t>(tensor->data) + tensor->byte_offset;
  device = {tensor->device.device_type, tensor->device.device_id};
  dtype = {tensor->dtype.code, tensor->dtype.bits, tensor->dtype.lanes};
  shape.assign(tensor->shape, tensor->shape + tensor->ndim);
  if (tensor->strides)
    strides.assign(tensor->strides, tensor->strides + tensor->ndim);
}

static DataType parseOperandType(std::string_view type, size_t sizeCount,
                                 size_t strideCount) {
  std::optional<DataType> parsed = parseDataType(type);
  if (!parsed || sizeCount > Operand::kMaxRank || strideCount != sizeCount)
    throwError("invalid operand of type ", type, " with ", sizeCount,
               " sizes and ", strideCount, " strides");
  return *parsed;
}

static void createOperand(OperandValue *self, std::string_view type,
                          int64_t data, const Integers &shape,
                          const Integers &strides) {
  new (self) OperandValue{parseOperandType(type, shape.size(), strides.size()),
                          static_cast<uint32_t>(shape.size()),
                          static_cast<uint64_t>(data)};
  std::ranges::copy(shape, self->sizes.begin());
  std::ranges::copy(strides, self->strides.begin());
}

/// The address, element size in bytes, sizes and strides of an array.
using MemoryTuple = std::tuple<uint64_t, int64_t, Integers, Integers>;

static void bindOperands(nb::module_ &m) {
  m.def("may_share_memory",
        [](const MemoryTuple &first, const MemoryTuple &second) {
          return mayShareMemory(std::make_from_tuple<StridedMemory>(first),
                                std::make_from_tuple<StridedMemory>(second));
        });
  nb::class_<DLPackTensor>(m, "DLPackTensor")
      .def(nb::init<nb::capsule>(),
           nb::sig("def __init__(self, capsule: object, /) -> None"))
      .def_ro("address", &DLPackTensor::address)
      .def_ro("device", &DLPackTensor::device)
      .def_ro("dtype", &DLPackTensor::dtype)
      .def_ro("shape", &DLPackTensor::shape)
      .def_ro("strides", &DLPackTensor::strides, "Empty for a dense array.")
      .def_ro("read_only", &DLPackTensor::readOnly);
  nb::class_<OperandValue>(m, "Operand")
      .def("__init__", createOperand, "type"_a, "data"_a, "shape"_a,
           "strides"_a);
  nb::class_<Signature>(m, "Signature")
      .def(
          "__init__",
          [](Signature *self, const std::string &manifest,
             const nb::bytes &data) {
            new (self) Signature(
                Manifest::fromJson(manifest, {data.c_str(), data.size()}));
          },
          "manifest"_a, "data"_a = nb::bytes("", 0))
      .def_prop_ro("written",
                   [](const Signature &self) {
                     std::vector<bool> written;
                     for (const Operand &argument :
                          self.getManifest().arguments)
                       written.push_back(argument.written);
                     return written;
                   })
      .def("infer_results",
           [](const Signature &self, const Operands &arguments) {
             std::vector<std::tuple<std::string_view, Integers>> results;
             for (Integers &shape : self.inferResultShapes(arguments))
               results.emplace_back(
                   getName(self.getManifest().results[results.size()].type),
                   std::move(shape));
             return results;
           })
      .def("check", [](const Signature &self, const Operands &operands) {
        std::ignore = self.getWorkspaceBytes(operands);
      });
}

static void bindShapePrograms(nb::module_ &m) {
  using Opcode = ShapeProgram::Opcode;
  using Slot = ShapeProgram::Slot;
  nb::enum_<Opcode>(m, "Opcode", nb::is_arithmetic())
      .value("ADD", Opcode::Add)
      .value("SUBTRACT", Opcode::Subtract)
      .value("MULTIPLY", Opcode::Multiply)
      .value("FLOOR_DIVIDE", Opcode::FloorDivide)
      .value("MODULO", Opcode::Modulo)
      .value("REQUIRE_EQUAL", Opcode::RequireEqual)
      .value("REQUIRE_NOT_EQUAL", Opcode::RequireNotEqual)
      .value("REQUIRE_LESS", Opcode::RequireLess)
      .value("REQUIRE_LESS_EQUAL", Opcode::RequireLessEqual);
  nb::class_<ShapeProgram>(m, "ShapeProgram")
      .def("__init__",
           [](ShapeProgram *self, Integers values,
              const std::vector<std::tuple<Opcode, Slot, Slot, Slot>> &rows) {
             new (self) ShapeProgram{std::move(values), {}};
             for (auto [opcode, lhs, rhs, result] : rows)
               self->instructions.push_back({opcode, lhs, rhs, result});
           });
}

static void bindReplay(nb::module_ &m) {
  using Indices = std::vector<size_t>;
  using Objects = std::vector<nb::object>;
  using Slots = std::vector<ShapeProgram::Slot>;
  nb::class_<TensorAllocator>(m, "TensorAllocator")
      .def(nb::init<nb::object, Objects>());
  nb::class_<OperandRecipe>(m, "OperandRecipe")
      .def("__init__", [](OperandRecipe *self, std::string_view type,
                          size_t objectIndex, Slots sizes, Slots strides) {
        new (self)
            OperandRecipe{parseOperandType(type, sizes.size(), strides.size()),
                          objectIndex, std::move(sizes), std::move(strides)};
      });
  nb::class_<AllocationRecipe>(m, "AllocationRecipe")
      .def(nb::init<TensorAllocator, Slots>());
  nb::class_<Recording>(m, "Recording")
      .def(nb::init<std::shared_ptr<Executable>, ShapeProgram,
                    std::vector<OperandRecipe>, std::vector<AllocationRecipe>,
                    bool, TensorAllocator, Indices, Indices, bool>(),
           "executable"_a, "program"_a, "operands"_a, "allocations"_a,
           "infers_results"_a, "workspace_allocator"_a, "written"_a,
           "returned"_a, "returns_tuple"_a);
  m.def(
      "set_tensor_library",
      [](Objects types, nb::object api, nb::object isGradEnabled,
         nb::object markWritten,
         std::vector<std::pair<nb::object, nb::object>> defaultModeConditions) {
        setTensorLibrary({std::move(types), std::move(api),
                          std::move(isGradEnabled), std::move(markWritten),
                          std::move(defaultModeConditions)});
      });
  nb::class_<Recordings>(m, "Recordings")
      .def(nb::init<nb::object, nb::object>())
      .def("read_inputs", &Recordings::readInputs)
      .def("add", &Recordings::add)
      .def(
          "replay",
          [](Recordings &self, nb::handle request) -> nb::object {
            return isInDefaultMode() ? self.replay(request)
                                     : nb::not_implemented();
          },
          nb::sig("def replay(self, request: object, /) -> typing.Any"))
      .def(
          "replay_in_any_mode", &Recordings::replay,
          nb::sig(
              "def replay_in_any_mode(self, request: object, /) -> typing.Any"))
      .def("clear", &Recordings::clear);
}

static void bindTargets(nb::module_ &m) {
  nb::class_<Target>(m, "Target")
      .def_prop_ro("name", [](const Target &self) { return self.name.str(); })
      .def_prop_ro(
          "is_amd",
          [](const Target &self) { return self.vendor == Vendor::Amd; })
      .def_ro("shared_bytes", &Target::sharedBytes)
      .def_ro("max_cluster", &Target::maxCluster)
      .def_prop_ro("tiles", [](const Target &self) {
        std::vector<std::tuple<int64_t, int64_t, int64_t>> tiles;
        for (const TileConfig &tile : self.tiles->matmul)
          tiles.emplace_back(tile.m, tile.n, tile.k);
        return tiles;
      });
  m.def("get_targets", [] { return getTargets().vec(); });
}

static void bindErrors(nb::module_ &m) {
  nb::exception<Error> errorType(m, "Error");
  auto addReports = [](const std::exception_ptr &exception, void *type) {
    try {
      std::rethrow_exception(exception);
    } catch (const sim::ReportError &error) {
      nb::list reports;
      for (const sim::Report &report : error.reports)
        reports.append(nb::make_tuple(report.kind, report.text, report.count));
      nb::handle pythonType = static_cast<PyObject *>(type);
      nb::object instance = pythonType(error.what());
      instance.attr("reports") = reports;
      PyErr_SetObject(pythonType.ptr(), instance.ptr());
    }
  };
  nb::register_exception_translator(addReports, errorType.ptr());
}

NB_MODULE(_native, m) {
  // Loaded code lives until the process ends, as CUDA graphs may reference it.
  nb::set_leak_warnings(false);
  bindErrors(m);
  bindOperands(m);
  bindProcessors(m);
  bindShapePrograms(m);
  bindReplay(m);
  bindTargets(m);
}
