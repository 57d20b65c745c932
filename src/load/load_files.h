#pragma once

#include "load/loader.h"

namespace firn::load {

class RowRouter;

// The files of one try at a load, or its query's result. Its arguments must outlive it.
class LoadFiles {
 public:
  LoadFiles(catalog::Catalog& catalog, const Request& request, const formats::Options& options,
            const Resources& resources, bool may_guess, formats::Notices& notices)
      : catalog_(catalog),
        request_(request),
        options_(options),
        resources_(resources),
        may_guess_(may_guess),
        notices_(notices) {}

  // Passes over those that `table`, which may be null, has already. False if none is left,
  // which fails an append if the table has lost rows since it got them.
  Result<bool> Choose(const catalog::TablePtr& table);
  Result<std::vector<formats::Shape>> InferColumns(const formats::Existing& existing);
  Failure NothingToLoad() const;
  Status Read(const iceberg::Schema& target, RowRouter& router);
  // For the commit, whose summary then names them. kConflict if `now` has got one meanwhile.
  Result<std::vector<LoadedFile>> Claim(const catalog::TablePtr& now, Properties& summary) const;

  const std::vector<FileOutcome>& outcomes() const { return outcomes_; }
  bool has_guessed() const { return has_guessed_; }

 private:
  struct Reading {
    std::string name;
    int64_t bytes = 0;
    size_t file = 0;  // In the outcomes.
    std::unique_ptr<formats::Source> source;
  };

  Result<std::string> IdentityOf(const formats::Input& file) const;
  Result<std::optional<LoadedFile>> EarlierLoad(const formats::Input& file,
                                                const catalog::TablePtr& table) const;
  Status CheckFileIsNew();
  Status OpenOne(Reading& read);
  Status Advance(int64_t bytes);
  Result<bool> ReadPages(const Reading& read, RowRouter& router);

  catalog::Catalog& catalog_;
  const Request& request_;
  const formats::Options& options_;
  const Resources& resources_;
  const bool may_guess_;
  formats::Notices& notices_;
  bool has_guessed_ = false;
  // Set until it is known whether this table has the load's only file already.
  catalog::TablePtr unchecked_table_;
  std::vector<Reading> reads_;
  std::vector<FileOutcome> outcomes_;
  Progress progress_;
  int64_t total_bytes_ = 0;
};

}  // namespace firn::load
