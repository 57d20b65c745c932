#pragma once

#include "storage/object_store.h"

// The form of an encrypted object: "firnenc1", a salt of 24 bytes, and then pieces of 64 KB, each
// in AES-256-GCM with its tag behind it. The last may be shorter, and only it may be empty.
//
// The object's key is HMAC-SHA256(data key, those 32 bytes + its name), so it cannot stand in for
// another. A piece's nonce is twice its number, plus 1 for the last, so none can be moved or cut
// off.
namespace firn::storage {

inline constexpr std::string_view kEnvelopeMagic = "firnenc1";

// With the size of the plain bytes.
ObjectInfo PlainInfo(ObjectInfo stored);

std::string Encrypted(std::string_view data_key, std::string_view key, std::string_view bytes);
std::unique_ptr<ObjectWriter> Encrypting(std::string_view data_key, std::string_view key,
                                         std::unique_ptr<ObjectWriter> stored);
// Its reads give kInvalid for bytes that have changed.
Result<std::shared_ptr<ObjectReader>> Decrypting(std::string_view data_key,
                                                 std::shared_ptr<ObjectReader> stored);

}  // namespace firn::storage
