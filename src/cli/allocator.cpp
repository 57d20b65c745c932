// Gives the C++ allocations of the whole process to mimalloc, those of Arrow and Parquet too.
// Sanitized programs are linked without this file.
#include <mimalloc-new-delete.h>
