#include "catalog/feature.h"

namespace firn::catalog {

void Features::Add(Feature& feature) {
  all_.push_back(&feature);
  if (const FeatureStorage storage = feature.Storage(); !storage.folder.empty())
    with_folders_.push_back(storage);
}

std::vector<RecordedTable> Features::RecordedTables() const {
  std::vector<RecordedTable> tables(std::from_range, CatalogRecordedTables());
  for (const Feature* feature : all_) tables.append_range(feature->Storage().recorded);
  return tables;
}

Status Features::CheckNotReserved(std::string_view path) const {
  for (const FeatureStorage& storage : with_folders_) {
    if (path.starts_with(storage.folder)) return Forbidden("{}", storage.folder_refusal);
  }
  return {};
}

}  // namespace firn::catalog
