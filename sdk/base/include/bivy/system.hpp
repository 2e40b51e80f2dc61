#pragma once

// System calls, in bivy's types.

#include <bivy/error.hpp>
#include <bivy/file.hpp>
#include <bivy/time.hpp>

namespace bivy {

/// Reads the boot clock, which counts the time for which the machine is suspended too.
Duration sinceBoot();

struct Pipe {
  Fd reader;
  Fd writer;
};

/// A program that is started does not inherit either end.
Result<Pipe> openPipe();

}  // namespace bivy
