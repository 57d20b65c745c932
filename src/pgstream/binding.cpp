#include "pgstream/binding.h"

#include "base/digest.h"
#include "base/text.h"
#include "pgstream/text_rows.h"

namespace firn::pgstream {
namespace {

using iceberg::Field;
using iceberg::Type;
using iceberg::TypeId;

constexpr std::string_view kStates[] = {"copying", "following", "stopped"};

std::string LabelDigest(std::span<const std::string> labels) {
  return labels.empty() ? "" : Hex(DigestOf(DigestKind::kCrc32c, Serialize(ToJsonArray(labels))));
}

Result<BoundColumn> BoundColumnOf(const Json& json) {
  BoundColumn column{FIRN_TRY(Get<int32_t>(json, "number"))};
  column.field_id = FIRN_TRY(GetOr<int32_t>(json, "field", 0));
  column.name = FIRN_TRY(GetOr<std::string>(json, "name", ""));
  column.type = static_cast<uint32_t>(FIRN_TRY(Get<int64_t>(json, "type")));
  column.modifier = FIRN_TRY(GetOr<int32_t>(json, "modifier", -1));
  column.is_key = FIRN_TRY(GetOr(json, "key", false));
  column.version = FIRN_TRY(Get<std::string>(json, "xmin"));
  column.label_count = FIRN_TRY(GetOr<int32_t>(json, "labels", 0));
  column.label_digest = FIRN_TRY(GetOr<std::string>(json, "digest", ""));
  return column;
}

// Each metadata file has these, so they leave out what is usual.
JsonObject BoundColumnJson(const BoundColumn& column) {
  JsonObject json{{"number", column.number}, {"type", column.type}, {"xmin", column.version}};
  if (column.field_id != 0) json["field"] = column.field_id;
  if (column.field_id == 0) json["name"] = column.name;
  if (column.modifier != -1) json["modifier"] = column.modifier;
  if (column.is_key) json["key"] = true;
  if (column.label_count > 0)
    json.insert({{"labels", column.label_count}, {"digest", column.label_digest}});
  return json;
}

// Whether the column can keep its id. A date becomes a timestamp only from format 3 on.
bool Widens(const Type& from, const Type& to) {
  if (from.id == TypeId::kList && to.id == TypeId::kList)
    return Widens(from.fields[0].type, to.fields[0].type);
  return from == to || (!from.IsNested() && !from.IsMoment() && iceberg::CanPromote(from, to));
}

const BoundColumn* FindNumber(const Binding& binding, int32_t number) {
  const auto found = std::ranges::find(binding.columns, number, &BoundColumn::number);
  return found == binding.columns.end() ? nullptr : &*found;
}

// The column of the table that is to have the values of `column`.
Result<Field> FieldFor(const Binding& binding, const SourceColumn& column, const Field* known,
                       bool is_text, int32_t& last_id) {
  Field field{.name = column.name,
              .type = is_text ? Type{TypeId::kString} : IcebergTypeOf(column.values)};
  if (!column.is_readable)
    return Invalid(
        "the role may not read column '{}'; run GRANT SELECT on the table, and GRANT "
        "USAGE on its schema",
        column.name);
  if (column.is_key && (field.type.IsNested() || field.type.IsFloating()))
    return Invalid("column '{}' is a float or an array, and so cannot be part of a key",
                   column.name);
  const bool is_kept = known != nullptr && Widens(known->type, field.type);
  if (known != nullptr) field.doc = known->doc;
  field.id = is_kept ? known->id : ++last_id;
  // A column that has been optional cannot become required.
  field.required = column.is_key && (is_kept ? known->required : binding.schema.fields.empty());
  if (field.type.IsNested())
    field.type.fields[0].id = is_kept ? known->type.fields[0].id : ++last_id;
  return field;
}

// Why the log cannot tell what the source's rows are now. Empty if it can.
std::string GapIn(const Binding& before, const Binding& after, const SourceTable& source) {
  if (after.publication != before.publication) return "the publication was changed";
  if (after.Key() != before.Key()) return "its key has changed";
  bool is_rewritten = false;
  for (const Leaf& leaf : source.leaves) {
    const auto known = before.files.find(leaf.oid);
    if (known == before.files.end()) {
      if (!leaf.is_born_partition) return "a partition was attached, or made and rewritten";
      continue;
    }
    const auto& [file, ties] = known->second;
    if (ties != leaf.ties) return "a partition was attached again, or its key was made anew";
    is_rewritten = is_rewritten || file != leaf.file;
  }
  if (!std::ranges::includes(std::views::keys(after.files), std::views::keys(before.files)))
    return "a partition was dropped or detached";
  if (is_rewritten && source.is_partitioned) return "a partition was truncated or rewritten";
  if (std::ranges::any_of(source.dropped, [&](int32_t each) { return each > before.last_number; }))
    return "a column was added and dropped again";
  for (const auto& [column, now] : std::views::zip(source.columns, after.columns)) {
    const BoundColumn* was = FindNumber(before, column.number);
    if (was == nullptr && std::ranges::contains(before.columns, now.name, &BoundColumn::name))
      return fmt::format("column '{}' was made anew", now.name);
    if (now.field_id == 0) continue;
    if (is_rewritten && (was == nullptr || was->version != now.version))
      return fmt::format("the table was rewritten for column '{}'", now.name);
    if (was == nullptr && column.fills_old_rows)
      return fmt::format("column '{}' was added with a default", now.name);
    if (was != nullptr && was->field_id == 0) return fmt::format("column '{}' is new", now.name);
    if (was != nullptr && now.label_count > 0 &&
        was->label_digest !=
            LabelDigest(
                std::span(column.values.labels).first(std::min(was->label_count, now.label_count))))
      return fmt::format("the type of column '{}' was altered", now.name);
  }
  return "";
}

}  // namespace

Result<std::optional<Binding>> Binding::Of(const iceberg::TableMetadata& table) {
  const auto text = table.properties.find(table::kBindingProperty);
  if (text == table.properties.end()) return std::nullopt;
  return FIRN_TRY(FromJson(FIRN_TRY(ParseJson(text->second)), table.CurrentSchema()));
}

Result<Binding> Binding::FromJson(const Json& json, iceberg::Schema schema) {
  Binding binding{.stream_id = FIRN_TRY(Get<std::string>(json, "stream")),
                  .schema = std::move(schema)};
  const auto* state = std::ranges::find(kStates, FIRN_TRY(Get<std::string>(json, "state")));
  binding.state = state == std::end(kStates) ? State::kStopped
                                             : static_cast<State>(state - std::begin(kStates));
  binding.reason = FIRN_TRY(GetOr<std::string>(json, "reason", ""));
  binding.holds_others = FIRN_TRY(GetOr(json, "holds_others", false));
  binding.erasures = FIRN_TRY(GetOr<int64_t>(json, "erasures", 0));
  binding.as_text.insert_range(FIRN_TRY(GetOptionalList(json, "as_text", As<std::string>)));
  binding.oid = static_cast<uint32_t>(FIRN_TRY(Get<int64_t>(json, "oid")));
  binding.publication = FIRN_TRY(Get<std::string>(json, "publication"));
  binding.columns = FIRN_TRY(GetList(json, "columns", BoundColumnOf));
  binding.last_number = FIRN_TRY(Get<int32_t>(json, "last_number"));
  for (const auto& [leaf, text] : FIRN_TRY(Get<Properties>(json, "files"))) {
    const auto [file, ties] = Cut(text, ' ');
    binding.files.try_emplace(ParseInt(leaf).value_or(0), ParseInt(file).value_or(0), ties);
  }
  for (BoundColumn& column : binding.columns) {
    if (const Field* field = binding.schema.Find(column.field_id)) column.name = field->name;
  }
  return binding;
}

JsonObject Binding::ToJson() const {
  JsonObject leaves;
  for (const auto& [leaf, file] : files)
    leaves[std::to_string(leaf)] = fmt::format("{} {}", file.first, file.second);
  return {{"stream", stream_id},
          {"state", kStates[std::to_underlying(state)]},
          {"reason", reason},
          {"holds_others", holds_others},
          {"erasures", erasures},
          {"as_text", ToJsonArray(as_text)},
          {"oid", oid},
          {"publication", publication},
          {"columns", ToJsonArray(columns, BoundColumnJson)},
          {"last_number", last_number},
          {"files", std::move(leaves)}};
}

std::vector<int32_t> Binding::Key() const {
  std::vector<int32_t> key;
  for (const BoundColumn& column : columns) {
    if (column.is_key) key.push_back(column.field_id);
  }
  return key;
}

bool Binding::Takes(const Relation& relation) const {
  return std::ranges::equal(
      columns, relation.columns, [&](const BoundColumn& own, const Relation::Column& sent) {
        return own.name == sent.name && own.type == sent.type && own.modifier == sent.modifier &&
               (relation.has_full_identity || own.is_key == sent.is_identity);
      });
}

Binding Binding::Stopped(std::string why) const {
  Binding next = *this;
  next.state = State::kStopped;
  next.reason = std::move(why);
  return next;
}

Binding Binding::Copying(std::string why, bool holds) const {
  Binding next = Stopped(std::move(why));
  next.state = State::kCopying;
  next.holds_others = holds;
  return next;
}

Result<Binding> Rebind(const Binding& binding, const SourceTable& source,
                       std::span<const std::string> chosen, int32_t last_id) {
  if (!source.problem.text.empty()) return Invalid("{}", source.problem);
  // Another table of the same name has other numbers for its columns.
  const bool is_same_table = binding.oid == source.oid;
  Binding next = binding;
  next.oid = source.oid;
  next.publication = source.publication;
  next.columns.clear();
  next.schema = {};
  next.files.clear();
  next.as_text.clear();
  for (const Leaf& leaf : source.leaves) next.files[leaf.oid] = {leaf.file, leaf.ties};
  next.last_number = source.dropped.empty() ? 0 : std::ranges::max(source.dropped);
  for (const SourceColumn& column : source.columns) {
    const BoundColumn* was = is_same_table ? FindNumber(binding, column.number) : nullptr;
    const Field* known = was == nullptr ? nullptr : binding.schema.Find(was->field_id);
    if (const auto named = std::ranges::find(binding.schema.fields, column.name, &Field::name);
        !is_same_table && named != binding.schema.fields.end())
      known = &*named;
    BoundColumn& bound = next.columns.emplace_back(
        column.number, 0, column.name, column.type, column.modifier, column.is_key, column.version,
        static_cast<int32_t>(column.values.labels.size()), LabelDigest(column.values.labels));
    next.last_number = std::max(next.last_number, column.number);
    // A column stays chosen, or left out, when it is renamed.
    const bool is_listed =
        was != nullptr ? was->field_id != 0 : std::ranges::contains(chosen, column.name);
    if (!chosen.empty() && !is_listed) {
      if (!column.is_key) continue;
      return Invalid("its list of columns lacks '{}', which is part of the key", column.name);
    }
    const bool is_text = binding.as_text.contains(column.name) ||
                         (was != nullptr && binding.as_text.contains(was->name));
    if (is_text) next.as_text.insert(column.name);
    const Field& field = next.schema.fields.emplace_back(
        FIRN_TRY(FieldFor(binding, column, known, is_text, last_id)));
    bound.field_id = field.id;
  }
  const std::vector<int32_t> key = next.Key();
  if (std::ranges::all_of(key, [&](int32_t id) { return next.schema.Find(id)->required; }))
    next.schema.identifier_field_ids = key;
  return next;
}

Binding CopyOrStop(const Binding& binding, const std::string& why) {
  if (binding.erasures == 0) return binding.Copying(why, true);
  return binding.Stopped(
      why +
      ", so it must be copied again. That would bring back the erased rows that the source "
      "still has; delete them there first");
}

Verdict Judge(const Binding& binding, const SourceTable& source,
              std::span<const std::string> chosen, int32_t last_id) {
  using enum Verdict::Kind;
  Result<Binding> next = Rebind(binding, source, chosen, last_id);
  if (!next) return {kStops, binding.Stopped(next.error().message)};
  if (source.publication.empty())
    return {kStops, binding.Stopped("it has left the publication, or that leaves changes out")};
  for (const BoundColumn& column : next->columns) {
    const BoundColumn* was = FindNumber(binding, column.number);
    const Field* old = was == nullptr ? nullptr : binding.schema.Find(was->field_id);
    if (old == nullptr || column.field_id == old->id) continue;
    return {kStops, binding.Stopped(fmt::format(
                        "column '{}' has gone from {} to {}, which Iceberg cannot follow; a new "
                        "copy makes the column anew",
                        column.name, old->type.ToString(),
                        next->schema.Find(column.field_id)->type.ToString()))};
  }
  if (const std::string gap = GapIn(binding, *next, source); !gap.empty()) {
    Binding marked = CopyOrStop(binding, gap);
    return {marked.state == Binding::State::kStopped ? kStops : kCopies, std::move(marked)};
  }
  const auto look_of = [](const BoundColumn& each) {
    return std::tie(each.number, each.name, each.type, each.modifier);
  };
  const bool looks_the_same =
      std::ranges::equal(binding.columns, next->columns, {}, look_of, look_of);
  return {looks_the_same ? kFollows : kEvolves, *std::move(next)};
}

}  // namespace firn::pgstream
