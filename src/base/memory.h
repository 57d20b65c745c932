#pragma once

namespace firn {

// Gives memory that finished work has freed back to the system.
void ReleaseFreedMemory();
// Only what this thread has freed. For one that is about to wait long.
void ReleaseThreadMemory();

}  // namespace firn
