#pragma once

#include "api/direct_options.h"
#include "catalog/catalog.h"
#include "http/message.h"
#include "storage/store_keys.h"

namespace firn::api {

struct SignedRequest {
  std::string uri;
  http::Fields headers;
};

// Lets engines go straight to the store, for one table and never to delete. Safe to share between
// threads.
class DirectS3 {
 public:
  static Result<std::unique_ptr<DirectS3>> Open(DirectOptions options,
                                                const catalog::Context& context,
                                                int64_t key_lifetime_ms);
  DirectS3(DirectOptions options, const catalog::Context& context, int64_t key_lifetime_ms);

  const std::string& url() const { return url_; }
  const std::string& region() const { return region_; }
  bool HasRole() const { return !options_.sts_role.empty(); }
  // Not one whose writes must ask for encryption or a storage class, which clients would not do.
  Result<bool> Covers(const catalog::TableRecord& table) const;

  Result<storage::StoreKeys> KeysFor(const access::Principal& principal,
                                     const std::string& table_id, bool writes) const;
  // `request` is aimed at firn's own endpoint, and has been authorized. Nothing if it should go
  // there.
  Result<std::optional<SignedRequest>> Sign(http::Request request,
                                            const catalog::TableRecord& table) const;

 private:
  SignedRequest SignAsServer(http::Request request, const std::string& endpoint,
                             std::string_view key) const;
  Result<bool> RefusesUnsignedHeaders() const;

  const DirectOptions options_;
  const catalog::Context context_;
  const int64_t key_lifetime_ms_;
  const std::unique_ptr<storage::KeySource> source_;
  const std::string url_;
  const std::string region_;
  bool signs_writes_ = false;
  mutable LruCache<storage::StoreKeys> vended_{10'000};
};

}  // namespace firn::api
