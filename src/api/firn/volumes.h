#pragma once

#include "api/json_api.h"
#include "volume/volume.h"

namespace firn::api::own {

// Only those who could do `actions` on any volume learn that it is missing.
Result<volume::Volume> PermitVolume(const Call& call, access::Actions actions,
                                    std::string_view name_or_id);
// Those that the caller may see.
Result<std::vector<volume::Volume>> VisibleVolumes(const Call& call);
JsonObject VolumeJson(const Call& call, const volume::Volume& volume);

Reply ListVolumes(const Call& call);
Reply CreateVolume(const Call& call);
Reply ShowVolume(const Call& call);
Reply ChangeVolume(const Call& call);
Reply DeleteVolume(const Call& call);

Reply ListEntries(const Call& call);
Reply ShowEntry(const Call& call);
Reply ChangeEntry(const Call& call);
Reply RemoveEntry(const Call& call);
Reply MoveEntry(const Call& call);
Reply WatchVolume(const Call& call);

Reply GetContent(const Call& call);
Reply GetContents(const Call& call);
Reply PutContent(const Call& call);
Reply BeginFileUpload(const Call& call);
Reply PutFilePart(const Call& call);
Reply FinishFileUpload(const Call& call);
Reply AbortFileUpload(const Call& call);

}  // namespace firn::api::own
