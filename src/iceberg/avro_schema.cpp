#include <algorithm>
#include <map>

#include "iceberg/avro.h"

namespace firn::iceberg::avro {
namespace {

// In the order of Kind.
constexpr std::string_view kAvroNames[] = {"null",   "boolean", "int",    "long",  "float",
                                           "double", "bytes",   "string", "fixed", "enum",
                                           "record", "array",   "map"};
constexpr int64_t kMaxWeight = 100'000;

using NodePtr = std::shared_ptr<const Node>;

class SchemaParser {
 public:
  Result<NodePtr> Parse(const Json& json) {
    const std::string name = FIRN_TRY(GetOr<std::string>(json, "name", ""));
    const std::string outer = space_;
    space_ = name.contains('.') ? name.substr(0, name.rfind('.'))
                                : FIRN_TRY(GetOr(json, "namespace", space_));
    Result<NodePtr> node = ParseInSpace(json);
    space_ = outer;
    return node;
  }

 private:
  Result<NodePtr> ParseInSpace(const Json& json) {
    Node node;
    if (const JsonArray* branches = json.if_array()) {
      node.kind = Kind::kUnion;
      for (const Json& branch : *branches) node.children.push_back({FIRN_TRY(Parse(branch))});
      return Finish(std::move(node), json);
    }
    const Json& type = json.is_string() ? json : *FIRN_TRY(Member(json, "type"));
    if (!type.is_string()) return Parse(type);
    const auto* name = std::ranges::find(kAvroNames, std::string_view(type.get_string()));
    if (name == std::end(kAvroNames)) return Named(type.get_string());
    node.kind = static_cast<Kind>(name - kAvroNames);
    node.logical_type = FIRN_TRY(GetOr<std::string>(json, "logicalType", ""));
    node.connect_name = FIRN_TRY(GetOr<std::string>(json, "connect.name", ""));
    node.symbols = FIRN_TRY(GetOptionalList(json, "symbols", As<std::string>));
    node.precision = FIRN_TRY(GetOr(json, "precision", 0));
    node.scale = FIRN_TRY(GetOr(json, "scale", 0));
    if (node.kind == Kind::kFixed) node.size = FIRN_TRY(Get<int32_t>(json, "size"));
    if (node.kind == Kind::kArray || node.kind == Kind::kMap) {
      const Json* item = FIRN_TRY(Member(json, node.kind == Kind::kArray ? "items" : "values"));
      Child child{FIRN_TRY(Parse(*item))};
      child.id = FIRN_TRY(GetOr(json, node.kind == Kind::kArray ? "element-id" : "value-id", -1));
      node.children.push_back(std::move(child));
    }
    if (node.kind == Kind::kRecord) {
      node.children = FIRN_TRY(GetList(json, "fields", [&](const Json& f) { return Field(f); }));
    }
    return Finish(std::move(node), json);
  }

  static std::string ShortName(std::string_view name) {
    return std::string(name.substr(name.rfind('.') + 1));
  }

  Result<Child> Field(const Json& json) {
    Child field{FIRN_TRY(Parse(*FIRN_TRY(Member(json, "type"))))};
    field.name = FIRN_TRY(Get<std::string>(json, "name"));
    field.id = FIRN_TRY(GetOr(json, "field-id", -1));
    return field;
  }

  // A type is known only once it is whole, so one that contains itself is refused.
  Result<NodePtr> Named(std::string_view name) {
    auto found =
        named_.find(name.contains('.') ? std::string(name) : fmt::format("{}.{}", space_, name));
    if (found == named_.end()) found = named_.find('.' + ShortName(name));
    if (found == named_.end()) return Invalid("type '{}' is unknown or recursive", name);
    return found->second;
  }

  Result<NodePtr> Finish(Node node, const Json& json) {
    for (const Child& child : node.children) node.weight += child.node->weight;
    if (node.weight > kMaxWeight) return TooLarge("it has more than {} parts", kMaxWeight);
    NodePtr whole = std::make_shared<const Node>(std::move(node));
    if (const auto name = FIRN_TRY(GetOptional<std::string>(json, "name"))) {
      named_[space_ + '.' + ShortName(*name)] = whole;
    }
    return whole;
  }

  std::map<std::string, NodePtr> named_;  // By full name.
  std::string space_;
};

}  // namespace

Result<std::shared_ptr<const Node>> ParseSchema(std::string_view text) {
  return SchemaParser().Parse(FIRN_TRY(ParseJson(text)));
}

}  // namespace firn::iceberg::avro
