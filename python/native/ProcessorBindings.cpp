//===- ProcessorBindings.cpp - Python classes of devices and launches -----===//

#include "ProcessorBindings.h"
#include "Executable.h"
#include "KernelLaunch.h"

#include "tilecore/Runtime/Message.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <elf.h>

namespace nb = nanobind;
using namespace nb::literals;
using namespace tilecore;
using namespace tilecore::python;
using namespace tilecore::runtime;

using Argument = LaunchCase::Argument;
using Operands = std::vector<OperandValue>;
using ReleaseGil = nb::call_guard<nb::gil_scoped_release>;

static Stream toStream(uintptr_t handle) {
  return reinterpret_cast<Stream>(handle);
}

/// Returns the code whose formats are `images`: ELF files or text.
static Code createCode(std::string target, std::string name,
                       const std::vector<nb::bytes> &images) {
  Code code{.target = std::move(target), .name = std::move(name)};
  for (const nb::bytes &bytes : images) {
    std::string_view image(bytes.c_str(), bytes.size());
    (image.starts_with(ELFMAG) ? code.binary : code.text) = image;
  }
  return code;
}

/// Returns the manifest and the images of each of the given variants.
using PythonVariantCompiler =
    std::function<std::vector<std::tuple<std::string, std::vector<nb::bytes>>>(
        std::vector<size_t>)>;

static void createExecutable(Executable *self,
                             std::shared_ptr<Processor> processor,
                             const Signature &signature,
                             const PythonVariantCompiler &compiler) {
  VariantCompiler compileVariants =
      [compiler](std::span<const size_t> indices) {
        nb::gil_scoped_acquire locked;
        std::vector<std::pair<Manifest, Code>> variants;
        for (const auto &[json, images] :
             compiler({indices.begin(), indices.end()})) {
          Manifest manifest = Manifest::fromJson(json);
          Code code = createCode(manifest.target, manifest.name, images);
          variants.emplace_back(std::move(manifest), std::move(code));
        }
        return variants;
      };
  nb::gil_scoped_release unlocked;
  new (self) Executable(std::move(processor), signature.getManifest(),
                        std::move(compileVariants));
}

static void bindExecutables(nb::module_ &m) {
  nb::class_<WorkspaceBuffer>(m, "WorkspaceBuffer")
      .def(nb::init<DeviceAddress, size_t>(), "address"_a, "size"_a);
  nb::class_<StagedOperands>(m, "StagedOperands")
      .def("copy_to_host", &StagedOperands::copyToHost, ReleaseGil());
  nb::class_<Executable>(m, "Executable")
      .def("__init__", createExecutable)
      .def(
          "get_workspace_bytes",
          [](const Executable &self, const Operands &operands) {
            return self.getWorkspaceBytes(operands);
          },
          ReleaseGil())
      .def(
          "stage",
          [](const Executable &self, const Operands &operands,
             const std::vector<size_t> &withoutContents) {
            return self.stage(operands, withoutContents);
          },
          "operands"_a, "without_contents"_a, ReleaseGil())
      .def(
          "call_staged",
          [](const Executable &self, const StagedOperands &staged) {
            self.call(staged, nullptr);
          },
          ReleaseGil())
      .def(
          "call",
          [](const Executable &self, const Operands &operands, uintptr_t stream,
             std::optional<WorkspaceBuffer> workspace) {
            self.call(operands, toStream(stream), workspace);
          },
          "operands"_a, "stream"_a, "workspace"_a.none(), ReleaseGil());
}

/// The lists start with the innermost dimension, as in `TensorMap`.
static Argument createTensorMap(size_t buffer, uint64_t offset,
                                uint32_t dataType,
                                const std::vector<uint64_t> &sizes,
                                const std::vector<uint64_t> &strides,
                                const std::vector<uint32_t> &box,
                                uint32_t swizzle, uint32_t oobFill) {
  if (sizes.size() > TensorMap::kMaxRank || box.size() != sizes.size() ||
      strides.size() + 1 != sizes.size())
    throwError("invalid tensor map with ", sizes.size(), " sizes, ",
               strides.size(), " strides and a box of rank ", box.size());
  TensorMap map{.dataType = dataType,
                .rank = static_cast<uint32_t>(sizes.size()),
                .address = offset,
                .swizzle = swizzle,
                .oobFill = oobFill};
  std::ranges::copy(sizes, map.sizes.begin());
  std::ranges::copy(strides, map.strides.begin());
  std::ranges::copy(box, map.box.begin());
  return {map, buffer};
}

static void bindKernelLaunches(nb::module_ &m) {
  nb::class_<Code>(m, "Code").def(
      "__init__",
      [](Code *self, std::string target, std::string name, nb::bytes image) {
        new (self) Code(
            createCode(std::move(target), std::move(name), {std::move(image)}));
      },
      "target"_a, "name"_a, "image"_a);
  nb::class_<LaunchShape>(m, "LaunchShape")
      .def(nb::init<Dim3, Dim3, Dim3, uint32_t, bool>(), "grid"_a, "block"_a,
           "cluster"_a, "shared_bytes"_a, "overlaps"_a);
  nb::class_<HostBuffer>(m, "HostBuffer")
      .def(nb::init<std::string, uint64_t, size_t, size_t, bool>(), "name"_a,
           "address"_a, "size"_a, "device_offset"_a, "is_read_only"_a);
  nb::class_<Argument>(m, "KernelArgument")
      .def_static(
          "create_scalar",
          [](uint64_t bits, uint32_t bytes) {
            return Argument{Scalar{bits, bytes}};
          },
          "bits"_a, "size"_a)
      .def_static(
          "create_pointer",
          [](size_t buffer, uint64_t offset) {
            return Argument{Scalar{offset, sizeof(DeviceAddress)}, buffer};
          },
          "buffer"_a, "offset"_a)
      .def_static("create_tensor_map", createTensorMap, "buffer"_a, "offset"_a,
                  "data_type"_a, "sizes"_a, "strides"_a, "box"_a, "swizzle"_a,
                  "oob_fill"_a);
}

static std::vector<size_t> selectVariants(const Processor &processor,
                                          const Signature &signature,
                                          const Operands &operands) {
  std::optional<DeviceLimits> limits = processor.getDevice().getLimits();
  if (!limits)
    return signature.selectVariants(operands);
  return Signature(signature.getManifest(), limits->multiprocessorCount)
      .selectVariants(operands);
}

static void bindGpuMethods(nb::class_<Processor> &processor) {
  processor
      .def_static("open_gpu",
                  [](std::string_view target, int ordinal) {
                    return std::make_shared<Processor>(
                        openGpu(target, ordinal));
                  })
      .def_prop_ro("max_shared_bytes",
                   [](const Processor &self) {
                     return self.getGpu().getLimits()->maxSharedBytes;
                   })
      .def_prop_ro("multiprocessor_count",
                   [](const Processor &self) {
                     return self.getGpu().getLimits()->multiprocessorCount;
                   })
      .def_prop_ro("driver_version",
                   [](const Processor &self) {
                     return self.getGpu().getDriverVersion();
                   })
      .def("can_load_binary",
           [](const Processor &self, std::string_view target) {
             return self.getGpu().canLoadBinary(target);
           })
      .def(
          "copy",
          [](Processor &self, DeviceAddress destination, DeviceAddress source,
             size_t bytes) {
            std::vector<std::byte> staging(bytes);
            self.getGpu().copyToHost(staging, source);
            self.getGpu().copyToDevice(destination, staging);
          },
          ReleaseGil())
      .def(
          "time",
          [](Processor &self, uintptr_t stream,
             const std::function<void()> &enqueue) {
            return self.getGpu().measureSeconds(toStream(stream), enqueue);
          },
          ReleaseGil());
}

static void bindSimulatorMethods(nb::class_<Processor> &processor) {
  processor
      .def_static("open_simulator",
                  [](uint64_t seed, bool strict, uint32_t multiprocessors,
                     bool allReports) {
                    sim::Options options{seed, strict, multiprocessors};
                    options.allReports = allReports;
                    return std::make_shared<Processor>(std::move(options));
                  })
      .def_prop_ro("is_timing_model", &Processor::isTimingModel)
      .def("take_output",
           [](Processor &self) {
             std::string text = self.takeOutput();
             // A kernel can print any bytes.
             return nb::steal<nb::str>(PyUnicode_DecodeUTF8(
                 text.data(), std::ssize(text), "replace"));
           })
      .def(
          "format_statistics",
          [](Processor &self) {
            std::scoped_lock lock(self.mutex);
            return self.getSimulator().formatStatistics();
          },
          ReleaseGil())
      .def(
          "launch_kernel",
          [](Processor &self, const Code &code, const std::string &entry,
             const LaunchShape &shape, const std::vector<HostBuffer> &buffers,
             const std::vector<Argument> &arguments) {
            return launchKernel(self, code, entry, shape, buffers, arguments);
          },
          ReleaseGil());
}

static void bindTimingModel(nb::module_ &m, nb::class_<Processor> &processor) {
  m.def("get_chip_names", sim::getChipNames);
  m.def("get_chip_target", sim::getChipTarget);
  m.def("get_default_chip", sim::getDefaultChip);
  processor
      .def_static("open_timing_model",
                  [](std::string chip) {
                    sim::Options options;
                    options.timingChip = std::move(chip);
                    return std::make_shared<Processor>(std::move(options));
                  })
      .def(
          "take_timeline",
          [](Processor &self) {
            std::scoped_lock lock(self.mutex);
            sim::Timeline timeline = self.getSimulator().takeTimeline();
            return std::tuple(std::move(timeline.summary),
                              std::move(timeline.chromeTrace));
          },
          ReleaseGil());
}

void tilecore::python::bindProcessors(nb::module_ &m) {
  bindKernelLaunches(m);
  nb::class_<Processor> processor(m, "Processor");
  processor.def_prop_ro("is_simulator", &Processor::isSimulator)
      .def_prop_ro("is_recording", &Processor::isRecording)
      .def_prop_ro(
          "name",
          [](const Processor &self) { return self.getDevice().getName(); })
      .def("can_run",
           [](const Processor &self, std::string_view target) {
             return self.getDevice().canRun(target);
           })
      .def("record_launches",
           [](Processor &self, const std::string &directory) {
             self.recordLaunches(directory);
           })
      .def("select_variants", selectVariants)
      .def(
          "synchronize",
          [](Processor &self, uintptr_t stream) {
            self.getDevice().synchronize(toStream(stream));
          },
          ReleaseGil());
  bindGpuMethods(processor);
  bindSimulatorMethods(processor);
  bindTimingModel(m, processor);
  bindExecutables(m);
}
