#include "iceberg/partition.h"

#include <algorithm>
#include <set>

#include "base/text.h"

namespace firn::iceberg {
namespace {

Status ValidateSource(std::string_view use, int32_t source_id, const Transform& transform,
                      const Schema& schema) {
  if (transform.kind == Transform::Kind::kVoid) return {};
  const std::vector<const Field*> path = schema.PathTo(source_id);
  if (path.empty()) {
    return Invalid("the {} needs column {}, which the schema lacks; change the {} first", use,
                   source_id, use);
  }
  for (const Field* step : path) {
    if (step != path.back() && step->type.id != TypeId::kStruct) {
      return Invalid("the {} cannot use '{}', which is inside a list or map", use,
                     schema.NameOf(source_id));
    }
  }
  if (!transform.Accepts(path.back()->type)) {
    return Invalid("the {} cannot apply {} to '{}', which has type {}", use, transform.ToString(),
                   schema.NameOf(source_id), path.back()->type.ToString());
  }
  return {};
}

Result<Transform> TransformOf(const Json& field) {
  return Transform::Parse(FIRN_TRY(Get<std::string>(field, "transform")));
}

Result<PartitionField> PartitionFieldFromJson(const Json& json) {
  PartitionField field;
  field.source_id = FIRN_TRY(Get<int32_t>(json, "source-id"));
  field.field_id = FIRN_TRY(GetOr<int32_t>(json, "field-id", -1));
  field.name = FIRN_TRY(Get<std::string>(json, "name"));
  field.transform = FIRN_TRY(TransformOf(json));
  return field;
}

// False if the field `key` is `no`, true if it is `yes`.
Result<bool> Choice(const Json& json, std::string_view key, std::string_view no,
                    std::string_view yes) {
  const std::string text = Lower(FIRN_TRY(Get<std::string>(json, key)));
  if (text != no && text != yes)
    return Invalid("'{}' must be {} or {}, not '{}'", key, no, yes, text);
  return text == yes;
}

Result<SortField> SortFieldFromJson(const Json& json) {
  SortField field;
  field.source_id = FIRN_TRY(Get<int32_t>(json, "source-id"));
  field.transform = FIRN_TRY(TransformOf(json));
  field.descending = FIRN_TRY(Choice(json, "direction", "asc", "desc"));
  field.nulls_first = FIRN_TRY(Choice(json, "null-order", "nulls-last", "nulls-first"));
  return field;
}

}  // namespace

bool PartitionSpec::IsUnpartitioned() const {
  return std::ranges::all_of(fields, [](const PartitionField& field) {
    return field.transform.kind == Transform::Kind::kVoid;
  });
}

Status CheckPartition(const BoundSpec& spec, const Partition& partition) {
  if (partition.size() != spec.types.size())
    return Invalid("a partition does not have the fields of spec {}", spec.spec.id);
  for (size_t i = 0; i < partition.size(); ++i) {
    if (Fits(spec.types[i], partition[i])) continue;
    return Invalid("the value of partition field '{}' is not of type {}", spec.spec.fields[i].name,
                   spec.types[i].ToString());
  }
  return {};
}

std::string PartitionKey(const Partition& partition) {
  std::string key;
  for (const Value& value : partition) {
    if (IsNan(value)) {
      key += "nan";
    } else if (IsNull(value)) {
      key += "null";
    } else {
      key += Hex(ToBytes(Type{TypeId::kLong}, value));
    }
    key += '/';
  }
  return key;
}

std::string PartitionLabel(const BoundSpec& spec, const Partition& partition) {
  std::string label;
  for (size_t i = 0; i < partition.size(); ++i) {
    const PartitionField& field = spec.spec.fields[i];
    label += fmt::format("{}{}={}", i == 0 ? "" : "/", field.name,
                         field.transform.ToText(spec.types[i], partition[i]));
  }
  return RepairUtf8(label);
}

Status ValidateSpec(const PartitionSpec& spec, const Schema& schema) {
  std::set<std::string_view> names;
  std::set<int32_t> ids;
  for (const PartitionField& field : spec.fields) {
    FIRN_TRY(ValidateSource("partition spec", field.source_id, field.transform, schema));
    if (field.name.empty()) return Invalid("a partition field needs a name");
    const auto namesake = std::ranges::find(schema.fields, field.name, &Field::name);
    if (namesake != schema.fields.end() && namesake->id != field.source_id &&
        field.transform.kind != Transform::Kind::kVoid) {
      return Invalid("partition field '{}' has the name of another column; name it otherwise",
                     field.name);
    }
    if (!names.insert(field.name).second) {
      return Invalid("two partition fields are named '{}'", field.name);
    }
    if (!ids.insert(field.field_id).second) {
      return Invalid("two partition fields have the id {}", field.field_id);
    }
  }
  return {};
}

Status ValidateSortOrder(const SortOrder& order, const Schema& schema) {
  for (const SortField& field : order.fields) {
    FIRN_TRY(ValidateSource("sort order", field.source_id, field.transform, schema));
  }
  return {};
}

Result<PartitionSpec> SpecFromJson(const Json& json) {
  PartitionSpec spec;
  spec.id = FIRN_TRY(GetOr<int32_t>(json, "spec-id", 0));
  spec.fields = FIRN_TRY(GetList(json, "fields", PartitionFieldFromJson));
  int32_t by_position = kFirstPartitionFieldId;  // Format 1 may leave the ids out.
  for (PartitionField& field : spec.fields) {
    if (field.field_id < 0) field.field_id = by_position;
    ++by_position;
  }
  return spec;
}

JsonObject ToJson(const PartitionSpec& spec) {
  return {{"spec-id", spec.id},
          {"fields", ToJsonArray(spec.fields, [](const PartitionField& field) {
             return JsonObject{{"name", field.name},
                               {"transform", field.transform.ToString()},
                               {"source-id", field.source_id},
                               {"field-id", field.field_id}};
           })}};
}

Result<SortOrder> SortOrderFromJson(const Json& json) {
  SortOrder order;
  order.id = FIRN_TRY(GetOr<int32_t>(json, "order-id", 0));
  order.fields = FIRN_TRY(GetList(json, "fields", SortFieldFromJson));
  return order;
}

JsonObject ToJson(const SortOrder& order) {
  return {{"order-id", order.id},
          {"fields", ToJsonArray(order.fields, [](const SortField& field) {
             return JsonObject{{"transform", field.transform.ToString()},
                               {"source-id", field.source_id},
                               {"direction", field.descending ? "desc" : "asc"},
                               {"null-order", field.nulls_first ? "nulls-first" : "nulls-last"}};
           })}};
}

}  // namespace firn::iceberg
