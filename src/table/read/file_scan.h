#pragma once

#include "table/read/file_reader.h"
#include "table/read/group_index.h"

namespace firn::table {

// Number `index` of `count` shares, which between them have everything once.
struct Share {
  int index = 0;
  int count = 1;
};

// Reads the live rows of a query's data files, and leaves out as many as it can of those that
// cannot match: by the statistics of row groups, by bloom filters, by the page index, and by
// decoding the filter's columns first. Safe to share between threads.
class FileScan {
 public:
  struct Options {
    const TableFiles& files;
    FileCache& cache;
    ReadSchema target;
    int64_t memory = 0;  // Of each call.
    // It is asked again before each piece of work, since it may narrow while rows are read.
    std::function<iceberg::Expression()> filter;
    // If given, row groups and pages are read in this order, so that the filter narrows early.
    std::optional<ValueOrder> order;
    // Then it goes only by the statistics of row groups.
    bool whole_groups = false;
    std::function<void()> on_pruned_group;
  };

  struct Part {
    const iceberg::ManifestEntry& data;
    const iceberg::Positions& deleted;
    const iceberg::Positions* rows = nullptr;  // If given, no others are needed.
    Share groups;                              // Of the file's row groups.
    Share pages;                               // Of each of those groups.
  };

  explicit FileScan(Options options) : options_(std::move(options)) {}

  // As ReadRows. A top-level column may come as a dictionary array.
  Status Read(const Part& part, const BatchSink& sink);

 private:
  class Reader;

  const Options options_;
  // Decoding the filter's columns first is wasted where most pages have a match. This counts how
  // often it has paid off, less how often it has not.
  std::atomic<int> probe_credit_ = 2;
};

}  // namespace firn::table
