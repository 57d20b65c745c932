#pragma once

#include "catalog/catalog.h"

// A table that takes over a name inherits what protected the last table of that name: its column
// tags, review, contract, readers' limits and denials. It inherits nothing that gives access.
// Tables and columns are matched by name, in any case, as SQL finds them. Views neither leave nor
// take anything.
namespace firn::authz {

// Keeps readers' limits in force as tables gain columns and change names.
class Inheritance : public catalog::Feature {
 public:
  explicit Inheritance(const catalog::Catalog& catalog) : tables_(catalog.tables) {}

  Status ReportHealth(const catalog::ConditionOf& condition_of) const override;
  Status OnSchemaChange(db::Session& session, const std::string& table_id,
                        const iceberg::Schema& before, const iceberg::Schema& after) override;
  // Refuses a table whose own ref `trusted` would pass for that of an inherited contract.
  Status OnTableName(db::Session& session, const catalog::TableRecord& table,
                     const catalog::TableOutline& outline, const catalog::TableName* before,
                     const catalog::TableName* after) override;
  // A namespace has only its readers' limits to leave.
  Status OnNamespaceCreate(db::Session& session, const catalog::NamespaceName& name,
                           const std::string& id) override;
  Status OnNamespaceDrop(db::Session& session, const catalog::NamespaceName& name,
                         const std::string& id) override;

 private:
  const catalog::Tables& tables_;
};

// The contract's attributes, as a new table of that name would get them. Empty if it would get
// none.
Result<Properties> ContractLeftAt(db::Session& session, const catalog::TableName& name);

// For a commit that replaces a top-level column with one of another type: the table's grants then
// name the new field. Tags and the review pass to it by its name.
Status RebindRetypedColumn(db::Session& session, std::string_view table_id, int32_t old_id,
                           int32_t new_id);

}  // namespace firn::authz
