#include "cli/grammar.h"

namespace firn::cli {

void AddApplyCommand(Grammar&) {}

}  // namespace firn::cli
