//===- Error.h - The exception of the runtime and the simulator -----------===//

#ifndef TILECORE_RUNTIME_ERROR_H
#define TILECORE_RUNTIME_ERROR_H

#include <stdexcept>

namespace tilecore::runtime {

/// A failure whose message is ready to show to the user.
class Error : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

} // namespace tilecore::runtime

#endif // TILECORE_RUNTIME_ERROR_H
