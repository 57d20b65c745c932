#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace firn::catalog {

inline constexpr std::string_view kDefaultBucket = "default";
inline constexpr size_t kMaxNameBytes = 1024;
// Stands between the levels of a namespace, in URLs and in the database.
inline constexpr char kLevelSeparator = '\x1f';

struct NamespaceName {
  std::string bucket;
  std::vector<std::string> levels;  // None for the top of the bucket.

  static NamespaceName FromJoined(std::string bucket, std::string_view joined);
  std::string Joined() const;
  NamespaceName Parent() const;
  // With dots, for messages.
  std::string ToString() const;
  std::string AsWritten() const;  // As wire::ParseNamespace reads it.
  bool operator==(const NamespaceName&) const = default;
};

struct TableName {
  NamespaceName space;
  std::string name;

  std::string ToString() const { return space.ToString() + "." + name; }
  // As users write it: without the bucket, and with quotes where a part needs them.
  std::string AsWritten() const;
  bool operator==(const TableName&) const = default;
};

Status CheckName(const NamespaceName& name);
Status CheckName(const TableName& name);

// Clients match the start of Java's messages.
Failure NoSuchNamespace(const NamespaceName& name);
Failure NoSuchTable(std::string_view name);
Failure NoSuchView(std::string_view name);

// A page of a listing in name order.
struct Page {
  std::string after;
  int64_t limit = INT64_MAX;
  std::string prefix;
};

}  // namespace firn::catalog
