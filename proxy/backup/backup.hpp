// Backs a running server up.
#pragma once

#include "proxy/backup/archive.hpp"
#include "proxy/cli/server_folder.hpp"

namespace trias::proxy {

class Jurisdiction;
class KeyCustody;

// An upstream's data is left out. Nothing waits for `sink`, so a slow reader can't hold up a change of
// policy.
void write_backup(const ServerFolder& folder, Jurisdiction& jurisdiction, const KeyCustody& keys,
                  const ArchiveWriter::Sink& sink);

}  // namespace trias::proxy
