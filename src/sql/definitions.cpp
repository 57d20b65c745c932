// CREATE, ALTER, COMMENT and DROP, of schemas, tables and views.
#include "base/text.h"
#include "iceberg/alter.h"
#include "sql/columns.h"
#include "sql/commands.h"

namespace firn::sql {
namespace {

using catalog::Kind;
using catalog::NamespaceName;
using catalog::TableName;
using engine::Command;
using query::FoundTable;
using query::OpenTable;

class Definition {
 public:
  explicit Definition(const CommandRun& run)
      : run_(run),
        command_(run.command),
        catalog_(run.catalog()),
        state_(run.transaction.state()) {}

  Status Run() {
    constexpr std::string_view kObjects[] = {"TABLE", "VIEW", "SCHEMA"};
    const Command::Verb verb = command_.verb;
    const bool comments = verb == kComment || verb == kCommentColumn;
    const char* other = verb == kDrop ? "DROP" : "ALTER";
    run_.done.command = comments ? "COMMENT"
                                 : fmt::format("{} {}", verb == kCreate ? "CREATE" : other,
                                               kObjects[std::to_underlying(command_.object)]);
    if (command_.object == Command::Object::kSchema)
      return OnSchema(FIRN_TRY(run_.lookup.SpaceOf(command_.name)));
    if (verb == kCreate) return Create(FIRN_TRY(NewName()));
    const std::optional<FoundTable> found = FIRN_TRY(run_.lookup.Find(command_.name));
    if (!found) return Missing();
    if (verb == kDrop) return Drop(*found, true);
    return verb == kRename ? Rename(*found) : Alter(*found);
  }

 private:
  using enum Command::Verb;
  using Permit = std::function<Status(authz::Authorizer&)>;

  // What it allows is recorded by the commit, and a refusal at once.
  Status Ask(const Permit& permit) const {
    Status allowed = permit(run_.caller.authorizer);
    run_.caller.authorizer.Forget();
    return allowed;
  }

  Status AddStep(Permit permit, db::Database::Work work) {
    FIRN_TRY(Ask(permit));
    state_.steps.push_back({std::move(permit), std::move(work)});
    return {};
  }

  static bool IsNew(const FoundTable& found) {
    return found.open != nullptr && found.open->IsNew();
  }

  Status PermitChange(const FoundTable& found) const {
    if (IsNew(found)) return {};
    return Ask(
        [&](authz::Authorizer& each) { return each.Permit(access::kToWrite, found.record); });
  }

  // With IF EXISTS or IF NOT EXISTS, the failure is only a notice.
  Status Skip(Failure why) const {
    if (!command_.is_conditional) return why;
    run_.done.notices.push_back(why.error().message + ", skipping");
    return {};
  }

  Status Missing() const {
    const query::NameParts levels(command_.name.begin(), command_.name.end() - 1);
    if (!levels.empty()) {
      const TableName name{FIRN_TRY(run_.lookup.SpaceOf(levels)), command_.name.back()};
      // As for one that exists, so that a refusal does not tell the two apart.
      access::Actions asked = access::kToWrite;
      if (command_.verb == kDrop) asked = "DeleteTable";
      if (command_.verb == kRename) asked = "RenameTable";
      FIRN_TRY(Ask([&](authz::Authorizer& each) { return each.PermitMissing(asked, name); }));
    }
    return Skip(Coded("NoSuchTable", NotFound("{} does not exist",
                                              fmt::to_string(fmt::join(command_.name, ".")))));
  }

  Status CheckKind(const FoundTable& found) const {
    const bool is_view = found.record.kind == Kind::kView;
    if (is_view == (command_.object == Command::Object::kView)) return {};
    return Coded("WrongObject",
                 Invalid("{} is a {}", found.name.ToString(), is_view ? "view" : "table"));
  }

  Status CreateSchema(const NamespaceName& space) {
    FIRN_TRY(catalog::CheckName(space));
    const std::string top = Lower(space.levels[0]);
    if (top == "pg_catalog" || top == query::kTemporarySpace || top == "information_schema")
      return Invalid("the name {} is kept for the system; choose another", top);
    FIRN_TRY(AddStep([=](authz::Authorizer& each) { return each.PermitCreate(space); },
                     [&spaces = catalog_.namespaces, space](db::Session& session) {
                       return spaces.Create(session, space, {});
                     }));
    for (NamespaceName each = space; !each.levels.empty() && !FIRN_TRY(run_.lookup.Exists(each));
         each = each.Parent())
      state_.seen.made_spaces.push_back(each);
    return {};
  }

  Status DropSchema(const NamespaceName& space) {
    const Permit permit = [=](authz::Authorizer& each) {
      return each.Permit("DeleteNamespace", space);
    };
    FIRN_TRY(Ask(permit));
    const std::vector<FoundTable> tables = FIRN_TRY(run_.lookup.ListTables(space));
    std::vector<catalog::NamespaceRecord> inner = FIRN_TRY(run_.lookup.ListSpaces(space.bucket));
    std::erase_if(inner, [&](const auto& each) { return each.name.Parent() != space; });
    if (!command_.cascades && (!tables.empty() || !inner.empty()))
      return Coded(
          "NamespaceNotEmpty",
          Invalid("schema {} is not empty; drop what it holds, or add CASCADE", space.ToString()));
    for (const FoundTable& table : tables) FIRN_TRY(Drop(table, false));
    for (const catalog::NamespaceRecord& each : inner) FIRN_TRY(DropSchema(each.name));
    std::erase(state_.seen.made_spaces, space);
    state_.seen.dropped_spaces.push_back(space);
    return AddStep(permit, [&spaces = catalog_.namespaces, space](db::Session& session) {
      return spaces.Drop(session, space);
    });
  }

  // Those that the command sets, and those that it removes.
  std::pair<Properties, std::vector<std::string>> PropertyChanges() const {
    if (command_.verb != kComment) return {command_.set, command_.unset};
    if (command_.text) return {{{catalog::kDescriptionProperty, *command_.text}}, {}};
    return {{}, {catalog::kDescriptionProperty}};
  }

  Status OnSchema(const NamespaceName& space) {
    // One that the caller cannot see is refused alike, whether or not it exists.
    const bool exists = FIRN_TRY(run_.lookup.Exists(space));
    const bool is_known = std::ranges::contains(state_.seen.made_spaces, space) ||
                          FIRN_TRY(run_.caller.authorizer.view().Shelters(space));
    if (command_.verb == kCreate) {
      if (!exists || !is_known) return CreateSchema(space);
      return Skip(
          Coded("DuplicateSchema", AlreadyExists("schema {} already exists", space.ToString())));
    }
    if (!exists) {
      FIRN_TRY(Ask([&](authz::Authorizer& each) {
        return each.Permit(command_.verb == kDrop ? access::Actions("DeleteNamespace")
                                                  : access::Actions("firn:UpdateNamespace"),
                           space);
      }));
      return Skip(catalog::NoSuchNamespace(space));
    }
    if (command_.verb == kDrop) return DropSchema(space);
    if ((command_.verb != kComment && command_.verb != kAlter) || command_.partition_by ||
        command_.sort_by)
      return Unsupported(
          "a schema takes only a comment and properties; for another name, move its tables with "
          "`firn table rename`");
    return AddStep(
        [=](authz::Authorizer& each) { return each.Permit("firn:UpdateNamespace", space); },
        [&spaces = catalog_.namespaces, space, changes = PropertyChanges()](db::Session& session) {
          return spaces.Update(session, space, changes.first, changes.second)
              .transform([](const auto&) {});
        });
  }

  Result<TableName> NewName() const {
    const query::SearchPath& path = run_.lookup.path();
    const query::NameParts levels(command_.name.begin(), command_.name.end() - 1);
    TableName name{query::TemporarySpaceOf(path.bucket), command_.name.back()};
    if (command_.is_temporary) return name;
    if (levels.empty() && path.spaces.empty())
      return Invalid("name its namespace too, as in sales.{}", name.name);
    name.space = FIRN_TRY(run_.lookup.SpaceOf(levels.empty() ? path.spaces[0].levels : levels));
    return name;
  }

  // Whoever may make a table anywhere in the bucket may make a temporary one.
  Status PermitNew(const TableName& name, Kind kind) const {
    authz::VisibleCatalog& view = run_.caller.authorizer.view();
    if (name.space == query::TemporarySpaceOf(name.space.bucket)) {
      if (kind == Kind::kView) return Unsupported("a view cannot be temporary; a table can");
      for (const catalog::NamespaceRecord& each :
           FIRN_TRY(run_.lookup.ListSpaces(name.space.bucket))) {
        if (view.Allows("CreateTable", FIRN_TRY(view.Resolve(each.name)))) return {};
      }
    }
    return Ask(
        [&](authz::Authorizer& each) { return each.PermitCreate(name, {}, kind == Kind::kTable); });
  }

  Status Create(const TableName& name) {
    const Kind kind = command_.object == Command::Object::kView ? Kind::kView : Kind::kTable;
    OpenTable* open = nullptr;
    if (const std::optional<FoundTable> found = FIRN_TRY(run_.lookup.Find(name))) {
      if (!IsNew(*found) && !FIRN_TRY(run_.caller.authorizer.view().Sees(found->record)))
        FIRN_TRY(PermitNew(name, kind));
      if (!command_.replaces)
        return Skip(AlreadyExists("{} already exists", found->name.ToString()));
      FIRN_TRY(PermitChange(*found));
      FIRN_TRY(CheckKind(*found));
      open = FIRN_TRY(run_.transaction.Open(*found, run_.done.read));
    } else {
      FIRN_TRY(PermitNew(name, kind));
      if (name.space != query::TemporarySpaceOf(name.space.bucket) &&
          !FIRN_TRY(run_.lookup.Exists(name.space))) {
        // PostgreSQL's clients count on that one.
        if (name.space.ToString() != "public")
          return Coded("NoSuchNamespace",
                       NotFound("schema {0} does not exist; make it with CREATE SCHEMA {0}",
                                name.space.ToString()));
        FIRN_TRY(CreateSchema(name.space));
      }
      open = FIRN_TRY(run_.transaction.Stage(name, kind));
    }
    return kind == Kind::kView ? DefineView(*open) : DefineTable(*open);
  }

  Result<iceberg::ViewMetadata> ViewAsItIs(const OpenTable& open) const {
    if (open.IsNew() && !open.view) return iceberg::ViewMetadata{.uuid = open.record.id};
    return query::ViewMetadataOf(catalog_, {open.record, open.name, &open});
  }

  Status UpdateView(OpenTable& open, std::span<const iceberg::ViewUpdate> updates) const {
    open.view = std::make_shared<iceberg::ViewMetadata>(FIRN_TRY(iceberg::ApplyViewUpdates(
        FIRN_TRY(ViewAsItIs(open)), updates, catalog_.context.clock.NowMs())));
    return {};
  }

  Status SetViewVersion(OpenTable& open, iceberg::Schema schema,
                        iceberg::ViewVersion version) const {
    version.schema_id = -1;
    version.timestamp_ms = catalog_.context.clock.NowMs();
    return UpdateView(
        open, std::array<iceberg::ViewUpdate, 3>{iceberg::AddSchema{std::move(schema)},
                                                 iceberg::AddViewVersion{std::move(version)},
                                                 iceberg::SetCurrentViewVersion{-1}});
  }

  Status DefineView(OpenTable& open) const {
    const query::SearchPath& path = run_.lookup.path();
    iceberg::ViewVersion version{.id = 1, .summary = {{"engine-name", "firn"}}};
    version.representations.emplace_back(
        JsonObject{{"type", "sql"}, {"sql", *command_.text}, {"dialect", "duckdb"}});
    if (path.bucket != open.name.space.bucket) version.default_catalog = path.bucket;
    version.default_namespace =
        path.spaces.empty() ? open.name.space.levels : path.spaces[0].levels;
    return SetViewVersion(open, FIRN_TRY(SchemaOfView(*run_.rows.schema)), std::move(version));
  }

  // The property format-version is the table's format.
  static Result<iceberg::Alteration> AlterationOf(Properties set, std::vector<std::string> unset) {
    iceberg::Alteration change{.unset = std::move(unset)};
    if (const auto version = set.extract("format-version")) {
      change.format_version = ParseInt(version.mapped()).transform([](int64_t each) {
        return static_cast<int32_t>(each);
      });
      if (!change.format_version) return Invalid("'format-version' must be 1, 2 or 3");
    }
    change.set = std::move(set);
    return change;
  }

  Status DefineTable(OpenTable& open) {
    const iceberg::Alteration change = FIRN_TRY(AlterationOf(command_.set, {}));
    iceberg::TableMetadata table = open.table ? open.table->metadata : iceberg::TableMetadata();
    table.format_version = change.format_version.value_or(table.format_version);
    const iceberg::Schema schema = FIRN_TRY(SchemaToCreate(table, command_, run_.rows));
    iceberg::PartitionSpec spec =
        FIRN_TRY(iceberg::ParseSpec(table, schema, command_.partition_by.value_or("")));
    iceberg::SortOrder order =
        FIRN_TRY(iceberg::ParseSortOrder(schema, command_.sort_by.value_or("")));
    const bool replaces = open.table != nullptr;
    std::vector<iceberg::Update> updates;
    if (replaces) {
      updates = FIRN_TRY(iceberg::UpdatesToAlter(open.table->metadata, change));
      updates.append_range(FIRN_TRY(iceberg::UpdatesToSetSchema(table, schema)));
      updates.append_range(std::array<iceberg::Update, 6>{
          iceberg::AddSchema{schema}, iceberg::SetCurrentSchema{-1},
          iceberg::AddSpec{std::move(spec)}, iceberg::SetDefaultSpec{-1},
          iceberg::AddSortOrder{std::move(order)}, iceberg::SetDefaultSortOrder{-1}});
      FIRN_TRY(WriteHeldRows(run_.transaction, open, run_.caller));
    } else {
      updates = FIRN_TRY(
          iceberg::UpdatesToCreate({schema, std::move(spec), std::move(order), command_.set}));
    }
    FIRN_TRY(run_.transaction.Alter(open, std::move(updates)));
    InheritTags(open);
    if (!command_.has_rows && !replaces) return {};
    const CommandRows none(run_.transaction.parts().loader.budget());
    const CommandRun with{run_.transaction,
                          run_.caller,
                          run_.lookup,
                          command_,
                          command_.has_rows ? run_.rows : none,
                          {},
                          run_.done};
    const Command::Verb filling = replaces ? kOverwrite : kInsert;
    return ChangeRows(with, command_.has_rows ? filling : kTruncate, open,
                      std::string(iceberg::kMainBranch));
  }

  // A tag that the column has already keeps its value.
  void InheritTags(OpenTable& open) {
    Properties tags;
    for (const auto& [field, own] :
         std::views::zip(open.table->metadata.CurrentSchema().fields, command_.column_tags)) {
      open.new_column_tags[field.id].insert_range(own);
      for (const auto& [key, value] : own) tags[authz::ColumnTagKey(field.id, key)] = value;
    }
    if (tags.empty() || IsTemporary(open)) return;
    state_.steps.push_back(
        {[](authz::Authorizer&) { return Status(); },
         [tags, id = open.record.id](db::Session& session) -> Status {
           Properties all = FIRN_TRY(catalog::ReadAttributes(session, id, catalog::kColumnTagKind));
           all.insert_range(tags);
           return catalog::WriteAttributes(session, id, catalog::kColumnTagKind, {all});
         }});
  }

  // With the name that it will have when the transaction's steps so far have been made.
  static catalog::TableRecord RecordByThen(const FoundTable& found) {
    catalog::TableRecord record = found.record;
    record.name = found.name;
    return record;
  }

  Status Drop(const FoundTable& found, bool checks_kind) {
    if (!IsNew(found)) {
      FIRN_TRY(AddStep(
          [record = found.record](authz::Authorizer& each) {
            return each.Permit("DeleteTable", record);
          },
          catalog_.tables.Retiring(RecordByThen(found), catalog::TableState::kDropped)));
    }
    if (checks_kind) FIRN_TRY(CheckKind(found));
    OpenTable& open = *FIRN_TRY(run_.transaction.OpenName(found));
    open = {open.record, open.name, true};
    return {};
  }

  Status Rename(const FoundTable& found) {
    const TableName to{found.name.space, *command_.text};
    FIRN_TRY(catalog::CheckName(to));
    if (IsNew(found)) {
      FIRN_TRY(PermitNew(to, found.record.kind));
    } else {
      FIRN_TRY(AddStep([record = found.record,
                        to](authz::Authorizer& each) { return each.PermitMove(record, to); },
                       FIRN_TRY(catalog_.tables.Renaming(RecordByThen(found), to))));
    }
    const std::optional<FoundTable> rival = FIRN_TRY(run_.lookup.Find(to));
    if (rival && (rival->record.id != found.record.id || rival->name == to))
      return AlreadyExists("{} already exists", rival->name.ToString());
    FIRN_TRY(run_.transaction.Open(found, {}))->name = to;
    return {};
  }

  Status AlterView(OpenTable& open) const {
    if (command_.verb == kComment || command_.verb == kAlter) {
      auto [set, unset] = PropertyChanges();
      return UpdateView(
          open, std::array<iceberg::ViewUpdate, 2>{iceberg::RemoveProperties{std::move(unset)},
                                                   iceberg::SetProperties{std::move(set)}});
    }
    if (command_.verb != kCommentColumn)
      return Coded("WrongObject",
                   Invalid("{} is a view; write CREATE OR REPLACE VIEW", open.name.ToString()));
    const iceberg::ViewMetadata view = FIRN_TRY(ViewAsItIs(open));
    const iceberg::ViewVersion& version = *view.FindVersion(view.current_version_id);
    const iceberg::Schema& schema =
        *std::ranges::find(view.schemas, version.schema_id, &iceberg::Schema::id);
    return SetViewVersion(open, *FIRN_TRY(WithColumnChanged(schema, {}, command_, run_.rows)),
                          version);
  }

  Status Alter(const FoundTable& found) {
    FIRN_TRY(PermitChange(found));
    OpenTable& open = *FIRN_TRY(run_.transaction.Open(found, run_.done.read));
    if (found.record.kind == Kind::kView) return AlterView(open);
    FIRN_TRY(WriteHeldRows(run_.transaction, open, run_.caller));
    const iceberg::TableMetadata& table = open.table->metadata;
    if (command_.column.empty()) {
      auto [set, unset] = PropertyChanges();
      iceberg::Alteration change = FIRN_TRY(AlterationOf(std::move(set), std::move(unset)));
      change.partition_by = command_.partition_by;
      change.sort_by = command_.sort_by;
      return run_.transaction.Alter(open, FIRN_TRY(iceberg::UpdatesToAlter(table, change)));
    }
    if (command_.verb == kRequireColumn)
      state_.edits.at(open.record.id).branches[std::string(iceberg::kMainBranch)].needs_same_rows =
          true;
    const auto schema =
        FIRN_TRY(WithColumnChanged(table.CurrentSchema(), table, command_, run_.rows));
    return schema
               ? run_.transaction.Alter(open, FIRN_TRY(iceberg::UpdatesToSetSchema(table, *schema)))
               : Status();
  }

  const CommandRun& run_;
  const Command& command_;
  catalog::Catalog& catalog_;
  Transaction::State& state_;
};

}  // namespace

Status RunDefinition(const CommandRun& run) { return Definition(run).Run(); }

}  // namespace firn::sql
