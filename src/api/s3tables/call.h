#pragma once

#include <string>

#include "api/admitted_call.h"

namespace firn::api::s3tables {

// An authenticated request for one operation.
struct Call : AdmittedCall {
  // The body's fields, with the path's placeholders and the query's parameters as text.
  Json input;
  const http::Fields& query;
  // The one that was authorized, for an operation on a table.
  std::optional<catalog::TableRecord> table;

  Result<std::string> Text(std::string_view key) const { return Get<std::string>(input, key); }
  bool Has(std::string_view key) const { return Find(input, key) != nullptr; }

  // These find what the input names: by tableBucketARN and namespace.
  Result<catalog::BucketRecord> Bucket() const;
  Result<catalog::NamespaceRecord> Namespace() const;
  // The id of the bucket or table that resourceArn names.
  Result<std::string> ResourceId() const;

  // Each authorizes the operation on what the input names.
  Status OnServer(access::Actions actions);
  Status OnBucket(access::Actions actions);
  // Its bucket, if it names none.
  Status OnNamespace(access::Actions actions);
  Status OnTable(access::Actions actions);
  Status OnResourceArn(access::Actions actions);
  // The condition keys that the input brings.
  access::ConditionKeys Conditions() const;

  std::string ArnOf(const catalog::TableRecord& table) const;
  // Reads prefix, continuationToken and the limit `most`. It asks for one more than the limit.
  Result<catalog::Page> PageOf(std::string_view most) const;
};

// A page of `items`, which came from such a request. `keys` has each one's place in the order.
http::Response Listed(std::string_view name, JsonArray items, std::span<const std::string> keys,
                      const catalog::Page& page);

// S3 Tables' rules, which are stricter than Iceberg's.
Status CheckBucketName(std::string_view name);
Status CheckNamespaceName(std::string_view name);
Status CheckTableName(std::string_view name);
// The input's tags.
Result<Properties> TagsOf(const Call& call);
std::vector<std::string> TagKeysOf(const Call& call);
// These give the input's, if it has one that works on this store.
Result<std::optional<storage::Encryption>> EncryptionOf(const Call& call);
Result<std::optional<bool>> IsTieredOf(const Call& call);
Result<catalog::Traits> TraitsOf(const Call& call);

Reply CreateTableBucket(const Call& call);
Reply GetTableBucket(const Call& call);
Reply ListTableBuckets(const Call& call);
Reply DeleteTableBucket(const Call& call);
Reply CreateNamespace(const Call& call);
Reply GetNamespace(const Call& call);
Reply ListNamespaces(const Call& call);
Reply DeleteNamespace(const Call& call);
Reply TagResource(const Call& call);
Reply UntagResource(const Call& call);
Reply ListTagsForResource(const Call& call);

Reply CreateTable(const Call& call);
Reply GetTable(const Call& call);
Reply ListTables(const Call& call);
Reply RenameTable(const Call& call);
Reply DeleteTable(const Call& call);
Reply GetTableMetadataLocation(const Call& call);
Reply UpdateTableMetadataLocation(const Call& call);

// Of a table, or else of a bucket.
Reply PutPolicy(const Call& call);
Reply GetPolicy(const Call& call);
Reply DeletePolicy(const Call& call);
Reply PutReplication(const Call& call);
Reply GetReplication(const Call& call);
Reply DeleteReplication(const Call& call);

Reply GetTableReplicationStatus(const Call& call);
Reply DisassociateTableReplication(const Call& call);
Reply PutTableBucketStorageClass(const Call& call);
Reply GetTableBucketStorageClass(const Call& call);
Reply GetTableStorageClass(const Call& call);
Reply PutTableBucketEncryption(const Call& call);
Reply GetTableBucketEncryption(const Call& call);
Reply DeleteTableBucketEncryption(const Call& call);
Reply PutMetricsConfiguration(const Call& call);
Reply GetMetricsConfiguration(const Call& call);
Reply DeleteMetricsConfiguration(const Call& call);
Reply GetTableEncryption(const Call& call);

Reply GetTableBucketMaintenanceConfiguration(const Call& call);
Reply PutTableBucketMaintenanceConfiguration(const Call& call);
Reply GetTableMaintenanceConfiguration(const Call& call);
Reply PutTableMaintenanceConfiguration(const Call& call);
Reply GetTableMaintenanceJobStatus(const Call& call);
Reply GetTableRecordExpirationConfiguration(const Call& call);
Reply PutTableRecordExpirationConfiguration(const Call& call);
Reply GetTableRecordExpirationJobStatus(const Call& call);

}  // namespace firn::api::s3tables
