#include "pgstream/roster.h"

#include "base/log.h"
#include "engine/postgres_types.h"

namespace firn::pgstream {
namespace {

using State = Binding::State;

constexpr size_t kMaxMembers = 5000;

bool HaveOneName(const TableLabel& one, const TableLabel& other) {
  return one.schema == other.schema && one.name == other.name;
}

TableLabel LabelIn(const SourceTable& source) { return {source.oid, source.schema, source.name}; }

// Null for a table that is not live.
Result<catalog::TablePtr> LoadIfLive(const catalog::Tables& tables, const std::string& id) {
  Result<catalog::TablePtr> table = tables.LoadById(id);
  return Is(table, ErrorKind::kNotFound) ? nullptr : table;
}

std::string BindingTextOf(const catalog::TablePtr& table) {
  if (!table) return "";
  const auto found = table->metadata.properties.find(table::kBindingProperty);
  return found == table->metadata.properties.end() ? "" : found->second;
}

Status SaveMember(const Setting& setting, const Member& member) {
  return setting.database().Write([&](db::Session& session) -> Status {
    FIRN_TRY(setting.stream.CheckCurrent(session));
    return member.Save(session, setting.stream);
  });
}

}  // namespace

void Followed::Adopt(Binding next) {
  has_new_binding = has_new_binding || next.ToJson() != binding.ToJson() ||
                    next.schema.fields != binding.schema.fields;
  binding = std::move(next);
  last_id = std::max(last_id, binding.schema.HighestFieldId());
  due.reset();
}

bool Followed::HasLabelsOf(std::span<const Cell> row) const {
  for (const auto& [column, cell] : std::views::zip(binding.columns, row)) {
    const auto type = enums.find(column.number);
    if (type == enums.end() || cell.kind != Cell::Kind::kText) continue;
    const std::vector<std::string>& labels = type->second.labels;
    if (!type->second.is_array) {
      if (!std::ranges::contains(labels, cell.text)) return false;
    } else if (const Result<Json> items = engine::ParsePostgresArray(cell.text)) {
      for (const Json& item : items->get_array()) {
        if (item.is_string() && !std::ranges::contains(labels, std::string_view(item.get_string())))
          return false;
      }
    }
  }
  return true;
}

Status Roster::Load(Lsn position, const std::function<bool(const std::string&)>& may_land) {
  tables_.clear();
  for (const Member& member : FIRN_TRY(setting_.database().Fetch(
           [&](db::Session& session) { return Member::List(session, setting_.stream); }))) {
    const catalog::TablePtr table = FIRN_TRY(LoadIfLive(setting_.catalog.tables, member.table_id));
    Followed& followed = tables_.emplace_back(member, BindingTextOf(table));
    if (!followed.stored.empty()) followed.binding = *FIRN_TRY(Binding::Of(table->metadata));
    if (followed.stored.empty() != member.was_dropped) {
      if (member.was_dropped) {
        followed.binding = followed.binding.Stopped("it has missed changes while it was dropped");
        FIRN_TRY(Mark(followed, followed.binding));
      }
      followed.member.was_dropped = !member.was_dropped;
      FIRN_TRY(SaveMember(setting_, followed.member));
    }
    if (followed.member.was_dropped) continue;
    followed.last_id = table->metadata.last_column_id;
    followed.position =
        std::max(position, FIRN_TRY(MarkedIn(setting_.stream, table->metadata)).position);
    if (!followed.Is(State::kCopying) || !may_land(member.table_id)) continue;
    std::optional<StoredCopy> copy = FIRN_TRY(StoredCopy::Of(setting_.database(), member.table_id));
    if (!copy || !copy->IsWhole()) continue;
    followed.Adopt(copy->binding);
    followed.binding.state = State::kFollowing;
    followed.binding.reason.clear();
    followed.position = copy->first;
    followed.copy = std::make_shared<StoredCopy>(*std::move(copy));
  }
  return {};
}

bool Roster::Any(State state) const {
  return std::ranges::any_of(tables_, [&](const Followed& each) { return each.Is(state); });
}

bool Roster::IsPublished(const Followed& table) const {
  const auto source = described_.find(table.member.source.oid);
  return source != described_.end() && !source->second.publication.empty();
}

Status Roster::Mark(const Followed& table, const Binding& marked) const {
  return ChangeBinding(
      setting_.catalog, table.member.table_id, setting_.author(), [&](Binding own) {
        // A rollback may have stopped it meanwhile, and then only its user starts it again.
        if (own.state == State::kStopped) return own;
        return marked.state == State::kStopped ? own.Stopped(marked.reason)
                                               : own.Copying(marked.reason, marked.holds_others);
      });
}

Result<Message> Roster::ObstacleTo(const SourceTable& source) const {
  const TableLabel label = LabelIn(source);
  const std::span<const std::string> chosen = setting_.ColumnsOf(label);
  for (const std::string& name : chosen) {
    if (!std::ranges::contains(source.columns, name, &SourceColumn::name))
      return Compose("it has no column '{}' that the log carries", name);
  }
  if (const Result<Binding> bound = Rebind({}, source, chosen, 0); !bound)
    return Compose("{}", bound.error());
  const catalog::TableName name{setting_.stream.space, CopyNameOf(label)};
  if (const Status named = catalog::CheckName(name); !named) return Compose("{}", named.error());
  const catalog::Tables& tables = setting_.catalog.tables;
  const Result<catalog::TableRecord> record = tables.Find(name);
  if (Is(record, ErrorKind::kNotFound) && !tables.Find(name, catalog::Kind::kView))
    return Message();
  if (record && !record->IsReplica()) {
    // What a stream of this name has left is taken over, unless another writer has changed it.
    const catalog::TablePtr loaded = FIRN_TRY(tables.Load(*record));
    const iceberg::TableMetadata& table = loaded->metadata;
    const std::optional<Binding> earlier = Binding::Of(table).value_or(std::nullopt);
    if (earlier && !FIRN_TRY(Member::Exists(setting_.database(), earlier->stream_id, record->id)) &&
        (table.Head() == nullptr || FIRN_TRY(MarkedIn(setting_.stream, table)).position > 0))
      return Message();
  }
  return Compose("its name here, {}, is taken; rename or drop that table", name.AsWritten());
}

Result<std::vector<LeftOut>> Roster::FindNew(std::span<const TableLabel> all,
                                             std::vector<SourceTable>& fit) const {
  std::set<uint32_t> known_oids;
  std::set<std::pair<std::string_view, std::string_view>> known_names;
  for (const Followed& each : tables_) {
    if (each.binding.oid != 0 || !each.Is(State::kStopped))
      known_oids.insert(each.member.source.oid);
    known_names.emplace(each.member.source.schema, each.member.source.name);
  }
  std::vector<uint32_t> oids;
  for (const TableLabel& label : all) {
    if (!known_oids.contains(label.oid) && !known_names.contains({label.schema, label.name}) &&
        setting_.selection.Find(label) != nullptr)
      oids.push_back(label.oid);
  }
  std::vector<LeftOut> left_out;
  if (oids.empty()) return left_out;
  std::set<std::string> names;
  for (auto& [oid, source] :
       FIRN_TRY(DescribeSourceTables(source_, oids, setting_.stream.SlotName()))) {
    Message obstacle = FIRN_TRY(ObstacleTo(source));
    if (obstacle.text.empty() && !names.insert(CopyNameOf(LabelIn(source))).second)
      obstacle = "another table would get the same name here";
    if (tables_.size() + fit.size() >= kMaxMembers)
      obstacle = Compose("a stream may have {} tables", kMaxMembers);
    if (obstacle.text.empty()) {
      fit.push_back(std::move(source));
    } else {
      left_out.emplace_back(source.Label(), std::move(obstacle));
    }
  }
  return left_out;
}

Status Roster::Admit(const SourceTable& source) const {
  catalog::Catalog& catalog = setting_.catalog;
  const TableLabel label = LabelIn(source);
  const catalog::TableName name{setting_.stream.space, CopyNameOf(label)};
  // Its copy will find the columns by their names.
  const Binding first = Binding{setting_.stream.id}.Copying("it is new", true);
  if (const Result<catalog::TableRecord> earlier = catalog.tables.Find(name)) {
    FIRN_TRY(ChangeBinding(catalog, earlier->id, setting_.author(), [&](const Binding& own) {
      Binding next = first;
      next.erasures = own.erasures;
      return CopyOrStop(next, "a new stream has taken it over");
    }));
    return SaveMember(setting_, {earlier->id, label});
  }
  iceberg::TableDefinition definition{
      .schema = FIRN_TRY(Rebind({}, source, setting_.ColumnsOf(label), 0)).schema,
      .properties = {{"format-version", std::to_string(setting_.stream.format_version)},
                     {std::string(table::kBindingProperty), Serialize(first.ToJson())}}};
  const catalog::TablePtr table =
      FIRN_TRY(catalog.committer.Create(name, std::move(definition), setting_.author().actor));
  return SaveMember(setting_, {table->files.table_id(), label});
}

Result<bool> Roster::IsStored(const Followed& table) const {
  return BindingTextOf(FIRN_TRY(LoadIfLive(setting_.catalog.tables, table.member.table_id))) ==
         table.stored;
}

// A member keeps the name under which it came, and follows its table through a rename. But once
// another table has that name, the user has to say so.
Result<bool> Roster::Resolve(Followed& table, std::span<const TableLabel> all) const {
  TableLabel& own = table.member.source;
  const auto named = std::ranges::find_if(all, std::bind_front(HaveOneName, own));
  const auto numbered = std::ranges::find(all, own.oid, &TableLabel::oid);
  if (named != all.end() && named == numbered) return true;
  const auto is_rival = [&](const TableLabel& label) {
    return std::ranges::any_of(tables_, [&](const Followed& other) {
      return &other != &table && !other.member.was_dropped &&
             HaveOneName(other.member.source, label);
    });
  };
  std::string why;
  if (named == all.end()) {
    if (numbered == all.end()) why = "the source has no such table any more";
    if (numbered != all.end() && is_rival(*numbered))
      why = fmt::format("the source's table has become {}.{}", numbered->schema, numbered->name);
    if (why.empty()) return true;
  } else if ((table.Is(State::kFollowing) && !table.copy) ||
             (table.binding.holds_others && table.binding.oid != 0)) {
    why = "the source has another table under that name now";
  } else {
    own.oid = named->oid;
    FIRN_TRY(Mark(table, table.binding.Copying(table.binding.reason, table.binding.holds_others)));
    FIRN_TRY(SaveMember(setting_, table.member));
    return false;
  }
  FIRN_TRY(Mark(table, table.binding.Stopped(why)));
  return false;
}

Result<bool> Roster::Check(Followed& table, const SourceTable* source) {
  if (source == nullptr) return false;  // It was dropped just now.
  if (table.Is(State::kCopying)) {
    if (!source->problem.text.empty()) {
      FIRN_TRY(Mark(table, table.binding.Stopped(source->problem.text)));
      return false;
    }
    if (!source->publication.empty()) return true;
    FIRN_TRY(CreatePublication(source_, setting_.stream));
    const Status published = SetPublished(source_, setting_.stream, *source, true);
    if (published || Is(published, ErrorKind::kUnavailable)) return !published.has_value();
    FIRN_TRY(Mark(table, table.binding.Stopped(published.error().message)));
    return false;
  }
  table.leaves = {std::from_range, std::views::transform(source->leaves, &Leaf::oid)};
  table.enums.clear();
  for (const SourceColumn& column : source->columns) {
    if (column.values.is_enum) table.enums[column.number] = column.values;
  }
  Verdict verdict =
      Judge(table.binding, *source, setting_.ColumnsOf(table.member.source), table.last_id);
  if (verdict.kind == Verdict::Kind::kFollows) {
    table.Adopt(std::move(verdict.next));
  } else if (verdict.kind != Verdict::Kind::kEvolves) {
    FIRN_TRY(Mark(table, verdict.next));
    return false;
  } else if (!table.due || table.due->columns != verdict.next.columns) {
    table.due = std::move(verdict.next);
    table.due_at = FIRN_TRY(MarkLog(source_));
  }
  return true;
}

// The source's own updates fail while a table without a replica identity is published.
void Roster::Unpublish() const {
  std::set<uint32_t> needed;
  for (const Followed& each : tables_) {
    if (each.Is(State::kFollowing) || each.Is(State::kCopying))
      needed.insert(each.member.source.oid);
  }
  for (const auto& [oid, source] : described_) {
    if (!source.publication.empty() && !needed.contains(oid))
      LogIfFailed("taking a table out of a publication",
                  SetPublished(source_, setting_.stream, source, false));
  }
}

Result<bool> Roster::Look() {
  for (const Followed& table : tables_) {
    if (!FIRN_TRY(IsStored(table))) return false;
  }
  const std::vector<TableLabel> all = FIRN_TRY(ListSourceTables(source_));
  std::vector<uint32_t> oids;
  for (const Followed& table : tables_) oids.push_back(table.member.source.oid);
  described_ = FIRN_TRY(DescribeSourceTables(source_, oids, setting_.stream.SlotName()));
  bool is_current = true;
  for (Followed& table : tables_) {
    if (!table.Is(State::kFollowing) && !table.Is(State::kCopying)) continue;
    const auto source = described_.find(table.member.source.oid);
    if (!FIRN_TRY(Resolve(table, all)) ||
        !FIRN_TRY(Check(table, source == described_.end() ? nullptr : &source->second)))
      is_current = false;
  }
  Unpublish();
  if (setting_.stream.is_paused) return is_current;
  std::vector<SourceTable> fit;
  left_out_ = FIRN_TRY(FindNew(all, fit));
  for (const SourceTable& source : std::views::values(described_)) {
    if (source.publication.empty() || !setting_.ColumnsOf(LabelIn(source)).empty()) continue;
    for (const std::string& name : source.unlogged_columns)
      left_out_.emplace_back(source.Label() + '.' + name,
                             Message("it is a generated column that the log lacks"));
  }
  for (const SourceTable& source : fit) {
    const Status admitted = Admit(source);
    if (!Is(admitted, ErrorKind::kInvalid) && !Is(admitted, ErrorKind::kForbidden)) {
      FIRN_TRY(admitted);
      is_current = false;
    } else {
      left_out_.emplace_back(source.Label(), Compose("{}", admitted.error()));
    }
  }
  return is_current;
}

Result<bool> Roster::LookFor(Followed& table) {
  if (!FIRN_TRY(Look())) return false;
  // The catalog is ahead of the log, and may have columns that were added after this change.
  SourceTable then = described_.at(table.member.source.oid);
  while (then.columns.size() > table.relation.columns.size() &&
         then.columns.back().number > table.binding.last_number)
    then.columns.pop_back();
  Verdict verdict =
      Judge(table.binding, then, setting_.ColumnsOf(table.member.source), table.last_id);
  if (verdict.kind == Verdict::Kind::kEvolves && verdict.next.Takes(table.relation)) {
    table.Adopt(std::move(verdict.next));
    return true;
  }
  FIRN_TRY(
      Mark(table, CopyOrStop(table.binding, "it was altered again before firn had caught up")));
  return false;
}

}  // namespace firn::pgstream
