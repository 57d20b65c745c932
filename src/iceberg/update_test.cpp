#include "iceberg/update.h"

#include "base/test_support.h"
#include "iceberg/requirement.h"

namespace firn::iceberg {
namespace {

constexpr int64_t kNow = 1'000'000;

Result<TableMetadata> Apply(const TableMetadata& base, const std::string& updates) {
  const Json request = J(R"({"updates":[)" + updates + "]}");
  return ApplyUpdates(base, FIRN_TRY(GetList(request, "updates", UpdateFromJson)), kNow);
}

std::string Append(int id, int sequence_number, int64_t at_ms = kNow) {
  return fmt::format(
      R"({{"action":"add-snapshot","snapshot":{{"snapshot-id":{0},"parent-snapshot-id":{3},)"
      R"("sequence-number":{1},"timestamp-ms":{2},"manifest-list":"l{0}"}}}},)"
      R"({{"action":"set-snapshot-ref","ref-name":"main","type":"branch","snapshot-id":{0}}})",
      id, sequence_number, at_ms, id - 1);
}

std::string NewSchema(std::string_view type) {
  return fmt::format(
      R"({{"action":"add-schema","schema":{{"fields":[{{"id":1,"name":"id","type":"{}","required":true}}]}}}},)"
      R"({{"action":"set-current-schema","schema-id":-1}})",
      type);
}

// With snapshots 1 and 2.
TableMetadata Table() {
  const Schema schema = Must(SchemaFromJson(J(R"json({"identifier-field-ids":[30],"fields":[
    {"id":30,"name":"id","type":"int","required":true},
    {"id":20,"name":"m","required":false,"type":{"type":"map","key-id":8,"key":"string","value-id":9,
      "value":{"type":"list","element-id":7,"element":"decimal(9,2)","element-required":false},"value-required":true}},
    {"id":10,"name":"at","type":"timestamptz","required":false,"doc":"when"}]})json")));
  const auto updates =
      Must(UpdatesToCreate({schema, {0, {{10, 0, "day", Must(Transform::Parse("day"))}}}}));
  TableMetadata table = Must(ApplyUpdates({.uuid = "u"}, updates, 1));
  table.default_spec_id = table.specs.emplace_back(1).id;
  return Must(Apply(Must(Apply(table, Append(1, 1))), Append(2, 2)));
}

TEST(UpdatesToCreate, NumbersColumnsAsJavaDoes) {
  const TableMetadata table = Table();
  const Schema& schema = table.CurrentSchema();
  EXPECT_EQ(schema.NameOf(3), "at");
  EXPECT_EQ(schema.NameOf(6), "m.value.element");
  EXPECT_EQ(schema.identifier_field_ids, std::vector{1});
  EXPECT_EQ(table.specs[0].fields[0].source_id, 3);
  EXPECT_EQ(table.last_partition_id, 1000);
}

TEST(ApplyUpdates, EachUpdateShowsInTheMetadata) {
  struct Case {
    std::string updates, pointer, expected;
  };
  const std::string statistics =
      R"({"snapshot-id":2,"statistics-path":"p","file-size-in-bytes":1})";
  const std::string set_statistics =
      R"({"action":"set-partition-statistics","partition-statistics":)" + statistics + "}";
  const std::string add_key =
      R"({"action":"add-encryption-key","encryption-key":{"key-id":"k","encrypted-key-metadata":"AA=="}})";
  const Case cases[] = {
      {NewSchema("long"), "/current-schema-id", "1"},
      {NewSchema("long") + "," + NewSchema("long"), "/current-schema-id", "1"},
      {NewSchema("long") + R"(,{"action":"remove-schemas","schema-ids":[0]})",
       "/schemas/0/schema-id", "1"},
      {R"({"action":"remove-snapshot-ref","ref-name":"main"},)" + NewSchema("string"),
       "/current-snapshot-id", "-1"},
      {R"({"action":"add-spec","spec":{"fields":[{"source-id":1,"field-id":1005,"name":"b","transform":"bucket[2]"}]}})",
       "/last-partition-id", "1005"},
      {R"({"action":"set-default-spec","spec-id":0})", "/default-spec-id", "0"},
      {R"({"action":"remove-partition-specs","spec-ids":[0]})", "/partition-specs/0/spec-id", "1"},
      {R"({"action":"add-sort-order","sort-order":{"fields":[{"source-id":1,"transform":"identity","direction":"desc","null-order":"nulls-last"}]}},)"
       R"({"action":"set-default-sort-order","sort-order-id":-1})",
       "/default-sort-order-id", "1"},
      {Append(3, 9), "/last-sequence-number", "9"},
      {Append(3, 3) + "," + Append(4, 4), "/snapshot-log/2/snapshot-id", "4"},
      {Append(3, 3, 5), "/snapshot-log/2/timestamp-ms", "1000000"},
      {Append(3, 3, 9'000'000), "/snapshot-log/2/timestamp-ms", "1000000"},
      {R"({"action":"remove-snapshots","snapshot-ids":[1,99]})", "/snapshot-log",
       R"([{"timestamp-ms":1000000,"snapshot-id":2}])"},
      {R"({"action":"set-snapshot-ref","ref-name":"v","type":"tag","snapshot-id":1,"max-ref-age-ms":5})",
       "/refs/v", R"({"snapshot-id":1,"type":"tag","max-ref-age-ms":5})"},
      {R"({"action":"set-location","location":"s3://a/b/"})", "/location", R"("s3://a/b")"},
      {R"({"action":"set-properties","updates":{"a":"1"}},{"action":"remove-properties","removals":["write.parquet.compression-codec"]})",
       "/properties", R"({"a":"1"})"},
      {set_statistics + "," + set_statistics, "/partition-statistics", "[" + statistics + "]"},
      {set_statistics + R"(,{"action":"remove-partition-statistics","snapshot-id":2})",
       "/partition-statistics", "[]"},
      {R"({"action":"add-encryption-key","encryption-key":{"key-id":"a","encrypted-key-metadata":""}},)" +
           add_key + R"(,{"action":"remove-encryption-key","key-id":"a"})",
       "/encryption-keys/0/key-id", R"("k")"},
  };
  for (const auto& [updates, pointer, expected] : cases) {
    const std::string text = ToJsonText(Must(Apply(Table(), updates)));
    EXPECT_EQ(J(text).at_pointer(pointer), J(expected)) << updates;
    EXPECT_EQ(ToJsonText(Must(ParseTableMetadata(text))), text) << updates;
  }
}

TEST(ApplyUpdates, RefusesWhatWouldBreakTheTable) {
  const std::tuple<std::string, ErrorKind, std::string> cases[] = {
      {NewSchema("string"), ErrorKind::kInvalid, "cannot change from int to string"},
      {NewSchema("int") + R"(,{"action":"set-default-spec","spec-id":0})", ErrorKind::kInvalid,
       "needs column 3"},
      {R"({"action":"set-current-schema","schema-id":-1})", ErrorKind::kInvalid, "adds none"},
      {R"({"action":"remove-schemas","schema-ids":[0]})", ErrorKind::kInvalid, "current schema"},
      {R"({"action":"upgrade-format-version","format-version":1})", ErrorKind::kInvalid,
       "downgrade"},
      {R"({"action":"assign-uuid","uuid":"f79c3e09-677c-4bbd-a479-3f349cb785e7"})",
       ErrorKind::kInvalid, "cannot be changed"},
      {Append(2, 3), ErrorKind::kInvalid, "already exists"},
      {Append(3, 2), ErrorKind::kConflict, "sequence number 2"},
      {R"({"action":"remove-snapshots","snapshot-ids":[2]})", ErrorKind::kConflict,
       "'main' points to it"},
      {R"({"action":"set-snapshot-ref","ref-name":"main","type":"tag","snapshot-id":1})",
       ErrorKind::kInvalid, "must be a branch"},
      {R"({"action":"set-snapshot-ref","ref-name":"b","type":"branch","snapshot-id":9})",
       ErrorKind::kInvalid, "unknown snapshot"},
  };
  for (const auto& [updates, kind, says] : cases) {
    EXPECT_THAT(Apply(Table(), updates), FailsWith(kind, says)) << updates;
  }
}

TEST(CheckRequirement, TellsAStaleWriterWhatChanged) {
  struct Case {
    std::string type, field, holds, fails, says;
  };
  const Case cases[] = {
      {"table-uuid", R"("uuid")", R"("U")", R"("v")", "UUID does not match"},
      {"ref-snapshot-id", R"("ref":"main","snapshot-id")", "2", "1",
       "main has changed: expected id 1 != 2"},
      {"ref-snapshot-id", R"("ref":"main","snapshot-id")", "2", "null",
       "main was created concurrently"},
      {"ref-snapshot-id", R"("ref":"b","snapshot-id")", "null", "2", "b is missing"},
      {"last-assigned-field-id", R"("last-assigned-field-id")", "6", "5",
       "last assigned field id changed"},
      {"current-schema-id", R"("current-schema-id")", "0", "1", "current schema changed"},
      {"last-assigned-partition-id", R"("last-assigned-partition-id")", "1000", "999",
       "partition id changed"},
      {"default-spec-id", R"("default-spec-id")", "1", "0", "default partition spec changed"},
      {"default-sort-order-id", R"("default-sort-order-id")", "0", "1",
       "default sort order changed"},
  };
  for (const Case& each : cases) {
    const auto check = [&](const std::string& value) {
      const Json json =
          J(fmt::format(R"({{"type":"assert-{}",{}:{}}})", each.type, each.field, value));
      return CheckRequirement(Must(RequirementFromJson(json)), Table());
    };
    EXPECT_THAT(check(each.holds), Succeeds()) << each.type;
    EXPECT_THAT(check(each.fails), FailsWith(ErrorKind::kConflict, each.says));
  }
}

}  // namespace
}  // namespace firn::iceberg
