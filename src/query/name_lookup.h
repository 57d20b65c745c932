#pragma once

#include "authz/visible_catalog.h"
#include "query/uncommitted.h"

namespace firn::query {

// The name that `firn connect` gives the catalog in other engines, which their views record.
inline constexpr std::string_view kCatalogInViews = "firn";

using NameParts = std::vector<std::string>;

// Where short names are looked up.
struct SearchPath {
  std::string bucket;
  std::vector<catalog::NamespaceName> spaces;
  // For the names in a view: the bucket that it is in. They never mean a temporary table.
  std::string view_bucket;
};

// A table or view as a statement finds it.
struct FoundTable {
  catalog::TableRecord record;      // Rights go by this.
  catalog::TableName name;          // The transaction may have given it another.
  const OpenTable* open = nullptr;  // If the transaction has it.
};

// Finds what SQL's names mean, in the catalog as a transaction has changed it. It checks no right,
// but it guesses at another case only among what the caller sees. Its arguments must outlive it.
class NameLookup {
 public:
  NameLookup(const catalog::Catalog& catalog, authz::VisibleCatalog& view, const Uncommitted& work,
             SearchPath path)
      : catalog_(catalog), view_(view), work_(work), path_(std::move(path)) {}

  const SearchPath& path() const { return path_; }

  // The first of three parts is a namespace of this bucket, or another bucket.
  Result<std::optional<FoundTable>> Find(const NameParts& parts) const;
  // The one of just that name, or else the only one whose name differs in case alone.
  Result<std::optional<FoundTable>> Find(const catalog::TableName& name) const;
  // The namespace that these levels mean. It need not exist.
  Result<catalog::NamespaceName> SpaceOf(const NameParts& levels) const;
  Result<bool> Exists(const catalog::NamespaceName& space) const;

  // These two give what the caller sees.
  Result<std::vector<catalog::NamespaceRecord>> ListSpaces(const std::string& bucket) const;
  Result<std::vector<FoundTable>> ListTables(const catalog::NamespaceName& space) const;

 private:
  Result<std::optional<FoundTable>> FindExactly(const catalog::TableName& name) const;
  // In any case that leaves no doubt.
  Result<std::optional<catalog::NamespaceName>> FindSpace(
      const catalog::NamespaceName& wanted) const;
  std::vector<catalog::NamespaceName> PlacesFor(const NameParts& levels) const;

  const catalog::Catalog& catalog_;
  authz::VisibleCatalog& view_;
  const Uncommitted& work_;
  const SearchPath path_;
};

Result<iceberg::ViewMetadata> ViewMetadataOf(const catalog::Catalog& catalog,
                                             const FoundTable& view);
catalog::NamespaceName TemporarySpaceOf(const std::string& bucket);

}  // namespace firn::query
