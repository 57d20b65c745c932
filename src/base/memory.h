#pragma once

namespace firn {

// Gives memory that finished work has freed back to the system.
void ReleaseFreedMemory();

}  // namespace firn
