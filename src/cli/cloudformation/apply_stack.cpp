#include "cli/cloudformation/apply_stack.h"

#include <algorithm>

#include "base/ids.h"
#include "cli/cloudformation/template.h"
#include "cli/cloudformation/template_evaluator.h"
#include "cli/terminal/layout.h"
#include "wire/arn.h"

namespace firn::cli {
namespace {

using enum ResourceKind;

// AWS allows a template no more resources than this.
constexpr size_t kLongestChain = 500;

std::string WhyIgnored(const Json& resource) {
  const std::string type = Text(resource, "Type");
  if (type == "AWS::CloudFormation::Stack") return "apply its template by itself";
  if (type.starts_with("AWS::IAM::") && Lower(Serialize(resource)).contains("\"s3tables:"))
    return "its rights on tables are not applied; use a bucket or table policy, or `firn grant`";
  return "";
}

class StackReader {
 public:
  StackReader(const Json& document, const Properties& parameters, Properties pseudo, Remote& remote)
      : document_(document),
        remote_(remote),
        evaluator_(document, parameters, std::move(pseudo),
                   [this](const std::string& id, const std::string& attribute) {
                     return Refer(id, attribute);
                   }) {}

  Result<Stack> ReadAll() && {
    bool has_own = false;
    for (const auto& [key, resource] : document_.at("Resources").get_object()) {
      const std::string id(key);
      const std::string type = Text(resource, "Type");
      has_own = has_own || IsOfS3Tables(type);
      if (!IsOfS3Tables(type)) {
        stack_.ignored.push_back({id, type, WhyIgnored(resource)});
      } else if (FIRN_TRY(Within(id, IsWanted(resource)))) {
        FIRN_TRY(Visit(id));
      } else {
        stack_.ignored.push_back(
            {id, type, fmt::format("the condition {} is false", Text(resource, "Condition"))});
      }
    }
    if (!has_own) return Invalid("it has no AWS::S3Tables:: resource; is it the right stack?");
    FIRN_TRY(evaluator_.CheckGiven());
    std::ranges::stable_sort(stack_.resources, {}, &StackResource::kind);
    return std::move(stack_);
  }

 private:
  Result<bool> IsWanted(const Json& resource) {
    return Find(resource, "Condition") == nullptr ? true
                                                  : evaluator_.Holds(Text(resource, "Condition"));
  }

  // Reads a resource of S3 Tables once, after those that it needs.
  Result<StackResource> Visit(const std::string& id) {
    const auto known = std::ranges::find(stack_.resources, id, &StackResource::id);
    if (known != stack_.resources.end()) return *known;
    if (std::ranges::contains(chain_, id)) return Invalid("{} depends on itself", id);
    if (chain_.size() > kLongestChain)
      return TooLarge("more than {} resources depend on each other in a row", kLongestChain);
    chain_.push_back(id);
    StackResource resource = FIRN_TRY(Within(id, Read(*Declared(document_, "Resources", id))));
    chain_.pop_back();
    resource.id = id;
    for (const StackResource& other : stack_.resources) {
      if (other.kind != resource.kind || other.place != resource.place) continue;
      return Invalid("{} and {} are both {}{}; merge them", other.id, id,
                     other.kind >= kTablePolicy ? "the policy of " : "", other.place.ToString());
    }
    return stack_.resources.emplace_back(std::move(resource));
  }

  Result<StackResource> Read(const Json& declaration) {
    StackResource resource;
    resource.kind = FIRN_TRY(ParseResourceKind(Text(declaration, "Type")));
    FIRN_TRY(CheckKeys(
        declaration,
        "Type Properties Condition DependsOn DeletionPolicy UpdateReplacePolicy Metadata"));
    if (const Json* needed = Find(declaration, "DependsOn"))
      FIRN_TRY(Within("DependsOn", VisitAll(*needed)));
    if (const Json* policy = Find(declaration, "DeletionPolicy"))
      resource.is_retained = FIRN_TRY(Within("DeletionPolicy", IsRetained(*policy)));
    const Json* properties = Find(declaration, "Properties");
    if (properties == nullptr) return Invalid("it has no Properties");
    resource.properties =
        FIRN_TRY(ToApiForm(resource.kind, FIRN_TRY(evaluator_.Evaluate(*properties))));
    FIRN_TRY(Locate(resource));
    // Buckets are made first, when a new table has no id yet.
    const auto is_mentioned = [&, text = Serialize(resource.properties)](const auto& other) {
      return other.kind == kTable && text.contains(other.TableId());
    };
    if (resource.kind < kTable && std::ranges::any_of(stack_.resources, is_mentioned))
      return Unsupported("only a table or a policy can refer to a table");
    return resource;
  }

  Status VisitAll(const Json& names) {
    for (const Json& name : names.is_array() ? names.get_array() : JsonArray(1, names)) {
      const std::string id = FIRN_TRY(ScalarText(name));
      const Json* other = Declared(document_, "Resources", id);
      if (other == nullptr) return Invalid("the template has no resource '{}'", id);
      if (IsOfS3Tables(Text(*other, "Type")) && FIRN_TRY(IsWanted(*other))) FIRN_TRY(Visit(id));
    }
    return {};
  }

  Result<bool> IsRetained(const Json& policy) {
    const std::string text = FIRN_TRY(evaluator_.EvaluateText(policy));
    if (text == "Retain" || text == "RetainExceptOnCreate") return true;
    if (text == "Delete") return false;
    return Invalid("it must be Delete, Retain or RetainExceptOnCreate, not '{}'", text);
  }

  Status Locate(StackResource& resource) {
    const Json& properties = resource.properties;
    Place& place = resource.place;
    if (resource.kind == kTablePolicy) {
      resource.arn = Text(properties, "tableARN");
      place = FIRN_TRY(Within("TableARN", TableAt(resource.arn)));
      return {};
    }
    if (resource.kind == kBucket) {
      place.bucket = Text(properties, "name");
    } else {
      place.bucket =
          FIRN_TRY(Within("TableBucketARN", remote_.BucketOf(Text(properties, "tableBucketARN"))));
      place.space = Text(properties, "namespace");
      place.table = Text(properties, "name");
    }
    resource.arn = remote_.BucketArn(place.bucket);
    if (resource.kind != kTable) return {};
    const Json found = FIRN_TRY(remote_.Look(remote_.GetTablePath(place)));
    resource.arn =
        found.is_null() ? resource.arn + "/table/" + RandomIds().Uuid() : Text(found, "tableARN");
    return {};
  }

  Result<Place> TableAt(const std::string& arn) {
    const auto own = std::ranges::find(stack_.resources, arn, &StackResource::arn);
    if (own != stack_.resources.end() && !own->place.table.empty()) return own->place;
    const Json found = FIRN_TRY(remote_.Look("/get-table?tableArn=" + PercentEncode(arn)));
    if (found.is_null())
      return NotFound("there is no table {}; a table has another id here than at AWS", arn);
    const JsonArray& levels = Items(found, "namespace");
    if (levels.size() != 1) return Unsupported("a template cannot reach a nested namespace");
    return Place{FIRN_TRY(remote_.BucketOf(arn.substr(0, arn.rfind("/table/")))), Joined(levels),
                 Text(found, "name")};
  }

  Result<Json> Refer(const std::string& id, const std::string& attribute) {
    const Json& declaration = *Declared(document_, "Resources", id);
    if (!FIRN_TRY(IsWanted(declaration)))
      return Invalid("{} is not made, as its Condition is false; refer to it in an Fn::If", id);
    if (!IsOfS3Tables(Text(declaration, "Type"))) return ReferToOther(id, declaration, attribute);
    const StackResource resource = FIRN_TRY(Visit(id));
    const Place& place = resource.place;
    Properties values{{"", resource.arn}};
    if (resource.kind == kBucket) values["TableBucketARN"] = resource.arn;
    if (resource.kind == kNamespace) values[""] += '|' + place.space;
    if (resource.kind == kTable) {
      if (attribute == "VersionToken")
        return Unsupported("{}.VersionToken changes with each commit, so it cannot be applied", id);
      values["TableARN"] = resource.arn;
      values["WarehouseLocation"] = remote_.LocationOf(resource.TableId());
    }
    if (resource.kind == kTablePolicy) {
      values.insert({{"TableBucketARN", remote_.BucketArn(place.bucket)},
                     {"Namespace", place.space},
                     {"TableName", place.table}});
    }
    if (const auto found = values.find(attribute); found != values.end())
      return Json(found->second);
    return Invalid("{} has no attribute '{}'", Text(declaration, "Type"), attribute);
  }

  // An IAM identity stands for firn's user or group of its name. Anything else has to be given.
  Result<Json> ReferToOther(const std::string& id, const Json& declaration,
                            const std::string& attribute) {
    const std::string key = attribute.empty() ? id : id + '.' + attribute;
    if (const auto given = evaluator_.Given(key)) return Json(*given);
    const std::string type = Text(declaration, "Type");
    std::string_view kind = type;
    if (!Consume(kind, "AWS::IAM::") || (kind != "Role" && kind != "User" && kind != "Group") ||
        (!attribute.empty() && attribute != "Arn")) {
      return Invalid("firn does not make {}, an {}; pass --parameter {}=VALUE", id, type, key);
    }
    std::string name = id;
    if (const auto given = evaluator_.Given(id)) {
      name = *given;
    } else if (const Json* own = Declared(declaration, "Properties", std::string(kind) + "Name")) {
      if (std::ranges::contains(chain_, id)) return Invalid("{} depends on itself", id);
      chain_.push_back(id);
      const Json value = FIRN_TRY(Within(id, evaluator_.Evaluate(*own)));
      chain_.pop_back();
      if (!value.is_null()) name = FIRN_TRY(Within(id, ScalarText(value)));
    }
    if (attribute.empty()) return Json(name);
    const std::string note =
        fmt::format("{0} stands for firn's {1} '{2}'; --parameter {0}=NAME picks another", id,
                    kind == "Role" ? "user or group" : Lower(kind), name);
    if (!std::ranges::contains(stack_.notes, note)) stack_.notes.push_back(note);
    return Json(wire::Arn{"iam", "", remote_.account(), Lower(kind) + '/' + name}.ToString());
  }

  const Json& document_;
  Remote& remote_;
  Evaluator evaluator_;
  Stack stack_;
  std::vector<std::string> chain_;  // The resources being read, each for the one before it.
};

}  // namespace

bool Stack::Has(ResourceKind kind, const Place& place) const {
  return std::ranges::any_of(resources, [&](const StackResource& each) {
    return each.kind == kind && each.place == place;
  });
}

Result<Stack> ReadStack(const Json& document, const Properties& parameters, const std::string& name,
                        Remote& remote) {
  Properties pseudo{{"AWS::Region", remote.region()},
                    {"AWS::AccountId", remote.account()},
                    {"AWS::Partition", "aws"},
                    {"AWS::URLSuffix", "amazonaws.com"}};
  if (!name.empty()) pseudo["AWS::StackName"] = name;
  return StackReader(document, parameters, std::move(pseudo), remote).ReadAll();
}

}  // namespace firn::cli
