#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/file.h"

namespace firn {

struct ChildCommand {
  std::vector<std::string> arguments;    // The first is the program's path.
  std::vector<std::string> environment;  // As NAME=VALUE.
  Path folder;
  Path log;  // Takes both stdout and stderr.
};

// Runs a program to its end, and returns its exit code. `check` is asked several times a second,
// and an error from it ends the program, as does the death of this process.
Result<int> RunChild(ChildCommand command, const std::function<Status()>& check);

}  // namespace firn
