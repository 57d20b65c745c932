#include "iceberg/schema_diff.h"

#include <algorithm>

namespace firn::iceberg {
namespace {

using Changes = std::vector<SchemaChange>;

void DiffFields(std::span<const Field> before, std::span<const Field> after,
                const std::string& above, Changes& changes);

void DiffField(const Field& old, const Field& now, const std::string& above, Changes& changes) {
  const std::string name = above + now.name;
  const auto note = [&](Impact impact, std::string_view verb, std::string_view rest = "") {
    changes.push_back({impact, fmt::format("{} column '{}'{}", verb, above + old.name, rest)});
  };
  if (old.name != now.name) note(Impact::kBreaking, "rename", fmt::format(" to '{}'", name));
  if (old.required != now.required) {
    note(now.required ? Impact::kBreaking : Impact::kReview, "make",
         now.required ? " required" : " optional");
  }
  if (old.write_default != now.write_default) note(Impact::kReview, "change the default of");
  if (old.doc != now.doc) note(Impact::kCompatible, "change the doc of");
  if (old.type.IsNested() && old.type.id == now.type.id) {
    DiffFields(old.type.fields, now.type.fields, name + '.', changes);
  } else if (old.type != now.type) {
    // A date that becomes a timestamp reads as another kind of value.
    const Impact of_wider = old.type.id == TypeId::kDate ? Impact::kReview : Impact::kCompatible;
    note(CanPromote(old.type, now.type) ? of_wider : Impact::kBreaking, "change",
         fmt::format(" from {} to {}", old.type.ToString(), now.type.ToString()));
  }
}

void DiffFields(std::span<const Field> before, std::span<const Field> after,
                const std::string& above, Changes& changes) {
  std::vector<const Field*> kept;
  for (const Field& old : before) {
    const auto now = std::ranges::find(after, old.id, &Field::id);
    if (now == after.end()) {
      changes.push_back({Impact::kBreaking, fmt::format("drop column '{}{}'", above, old.name)});
    } else {
      kept.push_back(&*now);
      DiffField(old, *now, above, changes);
    }
  }
  for (const Field& now : after) {
    if (std::ranges::contains(before, now.id, &Field::id)) continue;
    const Impact of_required = now.write_default.is_null() ? Impact::kBreaking : Impact::kReview;
    changes.push_back({now.required ? of_required : Impact::kCompatible,
                       fmt::format("add {}column '{}{}' ({})", now.required ? "required " : "",
                                   above, now.name, now.type.ToString())});
  }
  // An INSERT without names goes by position.
  if (!std::ranges::is_sorted(kept)) changes.push_back({Impact::kReview, "reorder the columns"});
}

}  // namespace

std::vector<SchemaChange> DiffSchemas(const Schema& before, const Schema& after) {
  Changes changes;
  DiffFields(before.fields, after.fields, "", changes);
  if (!std::ranges::is_permutation(before.identifier_field_ids, after.identifier_field_ids))
    changes.push_back({Impact::kReview, "change the identifier columns"});
  return changes;
}

JsonObject ToJson(const SchemaChange& change) {
  return {{"class", kImpacts[static_cast<size_t>(change.impact)]}, {"change", change.text}};
}

}  // namespace firn::iceberg
