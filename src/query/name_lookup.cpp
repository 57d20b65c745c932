#include "query/name_lookup.h"

#include "base/text.h"

namespace firn::query {
namespace {

using catalog::Kind;
using catalog::NamespaceName;
using catalog::NamespaceRecord;
using catalog::TableRecord;

// The one whose name differs from `wanted` in case at most.
template <class Record, class NameOf>
std::optional<Record> OnlyAlike(std::vector<Record> records, std::string_view wanted,
                                NameOf name_of) {
  const auto exact = std::ranges::find(records, wanted, name_of);
  if (exact != records.end()) return *exact;
  std::erase_if(records,
                [&](const Record& each) { return !EqualsIgnoringCase(name_of(each), wanted); });
  return records.size() == 1 ? std::optional(records[0]) : std::nullopt;
}

// SQL has room for three parts, so deeper levels share one: "a.b.c".orders.
NamespaceName SplitAtDots(const NamespaceName& space) {
  NamespaceName split{space.bucket};
  for (const std::string& level : space.levels) {
    for (const std::string_view piece : Split(level, '.')) split.levels.emplace_back(piece);
  }
  return split;
}

}  // namespace

Result<iceberg::ViewMetadata> ViewMetadataOf(const catalog::Catalog& catalog,
                                             const FoundTable& view) {
  if (view.open != nullptr && view.open->view) return *view.open->view;
  return FIRN_TRY(catalog.views.Load(view.record)).metadata;
}

NamespaceName TemporarySpaceOf(const std::string& bucket) {
  return {bucket, {std::string(kTemporarySpace)}};
}

std::vector<NamespaceName> NameLookup::PlacesFor(const NameParts& levels) const {
  std::vector<NamespaceName> places{{path_.bucket, levels}};
  if (levels.size() == 2) places.push_back({Lower(levels[0]), {levels[1]}});
  if (levels.size() == 2 && !path_.view_bucket.empty() && levels[0] == kCatalogInViews)
    places.push_back({path_.view_bucket, {levels[1]}});
  return places;
}

Result<std::optional<FoundTable>> NameLookup::Find(const NameParts& parts) const {
  if (parts.size() == 1) {
    std::vector<NamespaceName> spaces = path_.spaces;
    if (!work_.tables.empty()) spaces.insert(spaces.begin(), TemporarySpaceOf(path_.bucket));
    for (const NamespaceName& space : spaces) {
      if (auto found = FIRN_TRY(Find(catalog::TableName{space, parts[0]}))) return found;
    }
    return std::nullopt;
  }
  std::optional<FoundTable> found;
  for (const NamespaceName& place : PlacesFor({parts.begin(), parts.end() - 1})) {
    const NamespaceName split = SplitAtDots(place);
    std::optional<FoundTable> here = FIRN_TRY(Find(catalog::TableName{place, parts.back()}));
    if (!here && split != place) here = FIRN_TRY(Find(catalog::TableName{split, parts.back()}));
    if (here && found && here->record.id != found->record.id) {
      return Invalid(
          R"({0}.{1}.{2} is both a table of this bucket and one of bucket {0}; write "{0}.{1}".{2} for the first, or pass --bucket {0})",
          parts[0], parts[1], parts[2]);
    }
    if (here) found = std::move(here);
  }
  return found;
}

Result<std::optional<FoundTable>> NameLookup::FindExactly(const catalog::TableName& name) const {
  for (const auto& [id, open] : work_.tables) {
    if (!open.is_dropped && open.name == name) return FoundTable{open.record, name, &open};
  }
  for (const Kind kind : {Kind::kTable, Kind::kView}) {
    Result<TableRecord> record = catalog_.tables.Find(name, kind);
    if (Is(record, ErrorKind::kNotFound)) continue;
    if (work_.Find(FIRN_TRY(record).id) == nullptr) return FoundTable{*std::move(record), name};
  }
  return std::nullopt;
}

Result<std::optional<FoundTable>> NameLookup::Find(const catalog::TableName& name) const {
  const bool is_temporary = name.space == TemporarySpaceOf(name.space.bucket);
  if (is_temporary && !path_.view_bucket.empty()) return std::nullopt;
  if (auto found = FIRN_TRY(FindExactly(name))) return found;
  const std::optional<NamespaceName> space =
      is_temporary ? name.space : FIRN_TRY(FindSpace(name.space));
  if (!space) return std::nullopt;
  return OnlyAlike(FIRN_TRY(ListTables(*space)), name.name,
                   [](const FoundTable& each) { return each.name.name; });
}

Result<bool> NameLookup::Exists(const NamespaceName& space) const {
  if (std::ranges::contains(work_.made_spaces, space)) return true;
  if (std::ranges::contains(work_.dropped_spaces, space)) return false;
  const Result<NamespaceRecord> record = catalog_.namespaces.Load(space);
  if (Is(record, ErrorKind::kNotFound)) return false;
  return record.transform([](const auto&) { return true; });
}

Result<std::optional<NamespaceName>> NameLookup::FindSpace(const NamespaceName& wanted) const {
  if (FIRN_TRY(Exists(wanted))) return wanted;
  const Result<std::vector<NamespaceRecord>> all = ListSpaces(wanted.bucket);
  if (Is(all, ErrorKind::kNotFound)) return std::nullopt;
  return OnlyAlike(FIRN_TRY(all), wanted.Joined(),
                   [](const auto& each) { return each.name.Joined(); })
      .transform([](const NamespaceRecord& each) { return each.name; });
}

Result<NamespaceName> NameLookup::SpaceOf(const NameParts& levels) const {
  const std::vector<NamespaceName> places = PlacesFor(levels);
  for (const NamespaceName& place : places) {
    if (FIRN_TRY(Exists(place))) return place;
    if (const auto found = FIRN_TRY(FindSpace(SplitAtDots(place)))) return *found;
  }
  const bool is_in_bucket = places.size() > 1 && catalog_.buckets.Find(places[1].bucket);
  return SplitAtDots(places[is_in_bucket ? 1 : 0]);
}

Result<std::vector<NamespaceRecord>> NameLookup::ListSpaces(const std::string& bucket) const {
  std::vector<NamespaceRecord> spaces =
      FIRN_TRY(view_.Visible(catalog_.namespaces.ListAll(bucket)));
  std::erase_if(spaces, [&](const NamespaceRecord& each) {
    return std::ranges::contains(work_.dropped_spaces, each.name);
  });
  for (const NamespaceName& made : work_.made_spaces) {
    if (made.bucket == bucket && !std::ranges::contains(spaces, made, &NamespaceRecord::name))
      spaces.push_back({.name = made});
  }
  return spaces;
}

Result<std::vector<FoundTable>> NameLookup::ListTables(const NamespaceName& space) const {
  std::vector<FoundTable> tables;
  for (const Kind kind : {Kind::kTable, Kind::kView}) {
    auto records = view_.Visible(catalog_.tables.List(space, {}, kind));
    if (Is(records, ErrorKind::kNotFound)) break;
    for (const TableRecord& record : FIRN_TRY(std::move(records))) {
      if (work_.Find(record.id) == nullptr) tables.push_back({record, record.name});
    }
  }
  for (const auto& [id, open] : work_.tables) {
    if (!open.is_dropped && open.name.space == space)
      tables.push_back({open.record, open.name, &open});
  }
  return tables;
}

}  // namespace firn::query
