//===- ProcessorBindings.h - Python classes of devices and launches -------===//

#ifndef TILECORE_PYTHON_NATIVE_PROCESSORBINDINGS_H
#define TILECORE_PYTHON_NATIVE_PROCESSORBINDINGS_H

#include <nanobind/nanobind.h>

namespace tilecore::python {

/// Defines `Processor`, `Executable` and the classes that they take.
void bindProcessors(nanobind::module_ &m);

} // namespace tilecore::python

#endif // TILECORE_PYTHON_NATIVE_PROCESSORBINDINGS_H
