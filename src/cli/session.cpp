#include "cli/session.h"

namespace firn::cli {

Result<std::optional<access::KeyPair>> KeysFromEnvironment() {
  access::KeyPair keys{Environment("FIRN_ACCESS_KEY"), Environment("FIRN_SECRET_KEY")};
  if (keys.access_key.empty() != keys.secret_key.empty()) {
    return Invalid("set both FIRN_ACCESS_KEY and FIRN_SECRET_KEY, or neither");
  }
  return keys.access_key.empty() ? std::nullopt : std::optional(std::move(keys));
}

server::DataFolder FolderOf(const GlobalOptions& options) {
  const Path root = std::filesystem::weakly_canonical(std::filesystem::absolute(options.data));
  return {root.has_filename() ? root : root.parent_path()};
}

Result<Session> Session::Open(const GlobalOptions& options, IfNoData if_no_data) {
  Session session;
  session.json_ = options.json;
  const server::DataFolder folder = FolderOf(options);
  std::optional<access::KeyPair> keys = FIRN_TRY(KeysFromEnvironment());
  std::string url = options.data_is_explicit ? "" : Environment("FIRN_URL");
  const std::string token = Environment("FIRN_TOKEN");
  if (keys && !token.empty()) return Invalid("set either FIRN_TOKEN or the two keys, not both");
  if (!token.empty()) keys.emplace();
  if (!url.empty() && !keys)
    return Invalid("FIRN_URL needs FIRN_ACCESS_KEY and FIRN_SECRET_KEY too, or FIRN_TOKEN");
  http::Trust trust{Environment("FIRN_CA_FILE")};
  if (url.empty()) {
    const bool is_new = !folder.IsSetUp();
    if (is_new && if_no_data == IfNoData::kFail) {
      return NotFound(
          "there is no firn data in {}; run `firn load` or `firn serve`, pass --data, or set "
          "FIRN_URL",
          folder.root.string());
    }
    auto [lock, holder_url, pid, pin] = FIRN_TRY(server::FolderLock::Acquire(folder));
    if (lock) {
      server::Options own = options.own_server;
      own.issuer.ca_file = trust.ca_file;
      if (is_new && token.empty()) own.first_keys = keys;
      session.server_ = FIRN_TRY(server::Server::Start(folder, *std::move(lock), own));
    }
    url = session.server_ ? session.server_->url() : holder_url;
    trust.pin = pin;
    if (!keys)
      keys = session.server_ ? session.server_->root_keys() : FIRN_TRY(folder.ReadRootKeys());
  }
  session.client_ = std::make_unique<client::Client>(
      client::Endpoint{url, keys->access_key, keys->secret_key, token, trust}, options.bucket);
  return session;
}

void Session::Show(const Json& result, const Renderer& render) const {
  fmt::print("{}", json_ ? PrettyJson(result) + "\n" : render(result));
}

Status Session::ShowReply(const Result<Json>& reply, const Renderer& render) const {
  return reply.transform([&](const Json& result) { Show(result, render); });
}

}  // namespace firn::cli
