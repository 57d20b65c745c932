#pragma once

#include <filesystem>

#include "base/file.h"
#include "imports/source_access.h"

namespace firn::streams {

// A pattern for files, as in s3://bucket/logs/**/*.json. A plain folder stands for all below it.
class Glob {
 public:
  static Result<Glob> Parse(std::string_view text);

  // The folder above its first wildcard, as a normal URI.
  const std::string& root() const { return root_; }
  // `path` is below the root. No wildcard matches a name that starts with . or _, as writers give
  // those to files that are not finished, or that hold no rows.
  bool Matches(std::string_view path) const;
  // Whether a file below that folder could match.
  bool MayHold(std::string_view folder) const;

 private:
  std::string root_;
  std::vector<std::string> segments_;
};

// Finds a glob's files at a cost for each look that does not follow their number. Each look takes
// the next part of a round through all of them, and those that it can tell to be new: in a folder
// the kernel says which, and in a bucket they follow the last name.
class FileFinder {
 public:
  explicit FileFinder(Glob glob);

  // Their keys are URIs. The same file may come any number of times.
  Result<std::vector<storage::ObjectInfo>> Look(const imports::SourceAccess& access);
  // Whether it has been through all files once.
  bool has_gone_round() const { return has_gone_round_; }

 private:
  Status LookInBucket(const imports::SourceAccess& access, std::vector<storage::ObjectInfo>& found);
  Status WalkFolder(std::vector<storage::ObjectInfo>& found);
  void TakeEvents(std::vector<storage::ObjectInfo>& found);
  void Watch(const Path& folder);
  void AddIfFile(const Path& path, std::vector<storage::ObjectInfo>& found) const;

  const Glob glob_;
  bool has_gone_round_ = false;
  // In a bucket.
  std::string round_after_;
  std::string last_key_;
  // In a folder.
  const Path folder_;
  std::deque<Path> unwalked_;
  std::filesystem::directory_iterator walk_;
  Descriptor events_;
  std::map<int, Path> watched_;
};

// Whether a process on this machine has the file open for writing, as far as the kernel tells.
bool IsBeingWritten(std::string_view uri);

}  // namespace firn::streams
