#include "http/client.h"

#include <curl/curl.h>

#include "base/file.h"

namespace firn::http {
namespace {

constexpr long kReceiveBytes = 256 * 1024L;

// What curl's callbacks share.
struct Transfer {
  CURL* curl;
  const Streaming& streaming;
  Response response;
  Status stop;
};

struct Upload {
  Transfer* transfer;
  const FormFile* file;
  int64_t offset = 0;
};

size_t Receive(char* bytes, size_t, size_t size, void* context) {
  Transfer& transfer = *static_cast<Transfer*>(context);
  long status = 0;
  curl_easy_getinfo(transfer.curl, CURLINFO_RESPONSE_CODE, &status);
  if (status < 300 && transfer.streaming.take) {
    transfer.stop = transfer.streaming.take({bytes, size});
  } else {
    transfer.response.body.append(bytes, size);
  }
  return transfer.stop ? size : CURL_WRITEFUNC_ERROR;
}

size_t Supply(char* bytes, size_t, size_t room, void* context) {
  Upload& upload = *static_cast<Upload*>(context);
  const int64_t size = std::min(static_cast<int64_t>(room), upload.file->size - upload.offset);
  if (size == 0) return 0;
  upload.transfer->stop = upload.file->read(upload.offset, {bytes, static_cast<size_t>(size)});
  upload.offset += size;
  return upload.transfer->stop ? size : CURL_READFUNC_ABORT;
}

int Rewind(void* context, curl_off_t offset, int) {
  static_cast<Upload*>(context)->offset = offset;
  return CURL_SEEKFUNC_OK;
}

int Ask(void* context, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  Transfer& transfer = *static_cast<Transfer*>(context);
  if (transfer.stop && transfer.streaming.check) transfer.stop = transfer.streaming.check();
  return transfer.stop ? 0 : 1;
}

void FillForm(curl_mime* form, const std::string& options, std::span<Upload> uploads) {
  curl_mimepart* part = curl_mime_addpart(form);
  curl_mime_name(part, "options");
  curl_mime_data(part, options.data(), options.size());
  for (Upload& upload : uploads) {
    part = curl_mime_addpart(form);
    curl_mime_name(part, "file");
    curl_mime_filename(part, upload.file->name.c_str());
    curl_mime_data_cb(part, upload.file->size, Supply, nullptr, nullptr, &upload);
  }
}

}  // namespace

bool IsLocalUrl(std::string_view url) {
  if (!Consume(url, "http://") && !Consume(url, "https://")) return false;
  const std::string_view authority = Cut(url, '/').first;
  const size_t colon = authority.rfind(':');
  const std::string_view host =
      ParseInt(authority.substr(colon + 1)) ? authority.substr(0, colon) : authority;
  return host == "127.0.0.1" || host == "localhost" || host == "[::1]";
}

Client::Client(Trust trust)
    : trust_(std::move(trust)), curl_(curl_easy_init(), curl_easy_cleanup) {}

Result<Response> Client::Send(const std::string& method, const std::string& url,
                              const Fields& headers, const std::string& body,
                              const Streaming& streaming) {
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> lines(nullptr, curl_slist_free_all);
  for (const auto& [name, value] : headers.items()) {
    lines.reset(curl_slist_append(lines.release(), fmt::format("{}: {}", name, value).c_str()));
  }
  CURL* curl = curl_.get();
  Transfer transfer{curl, streaming};
  curl_easy_reset(curl);
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 10L);
  curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
  curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method.c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, lines.get());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Receive);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, Ask);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  // A proxy cannot reach this machine's loopback, and must not see the keys.
  if (IsLocalUrl(url)) curl_easy_setopt(curl, CURLOPT_PROXY, "");
  if (!trust_.pin.empty()) {
    curl_easy_setopt(curl, CURLOPT_PINNEDPUBLICKEY, trust_.pin.c_str());
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, 0L);
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, 0L);
  } else if (const std::string& file = trust_.ca_file.empty() ? SystemCaFile() : trust_.ca_file;
             !file.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, file.c_str());
  }
  if (streaming.take) curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, kReceiveBytes);
  Upload whole{&transfer, streaming.body};
  std::vector<Upload> uploads;
  uploads.reserve(streaming.files.size());
  for (const FormFile& file : streaming.files) uploads.push_back({&transfer, &file});
  const std::unique_ptr<curl_mime, void (*)(curl_mime*)> form(curl_mime_init(curl), curl_mime_free);
  if (!uploads.empty()) {
    FillForm(form.get(), body, uploads);
    curl_easy_setopt(curl, CURLOPT_MIMEPOST, form.get());
    curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, 2L << 20);
  } else if (streaming.body != nullptr) {
    curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, static_cast<curl_off_t>(streaming.body->size));
    curl_easy_setopt(curl, CURLOPT_READFUNCTION, Supply);
    curl_easy_setopt(curl, CURLOPT_READDATA, &whole);
    curl_easy_setopt(curl, CURLOPT_SEEKFUNCTION, Rewind);
    curl_easy_setopt(curl, CURLOPT_SEEKDATA, &whole);
    curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, kReceiveBytes);
  } else if (method == "POST" || method == "PUT") {
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body.data());
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(body.size()));
  }
  if (const CURLcode code = curl_easy_perform(curl); code != CURLE_OK) {
    FIRN_TRY(transfer.stop);
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
      return Unavailable(
          "its certificate is not trusted, or is for another name; FIRN_CA_FILE names the PEM file "
          "of the authority to trust");
    }
    long sent = 0;
    curl_easy_getinfo(curl, CURLINFO_REQUEST_SIZE, &sent);
    if (sent == 0 || method == "GET") return Unavailable("{}", curl_easy_strerror(code));
    return OutcomeUnknown("{}", curl_easy_strerror(code));
  }
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  transfer.response.status = static_cast<int>(status);
  return std::move(transfer.response);
}

}  // namespace firn::http
