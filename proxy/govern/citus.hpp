// What the control role does in a database that has Citus. In any other, these do nothing. They block.
#pragma once

#include "policy/sql/mentions.hpp"
#include "proxy/control/secrets.hpp"
#include "proxy/engine/control_connection.hpp"

namespace trias::proxy {

// First in a transaction that will change the workers too.
void begin_on_citus(ControlConnection& connection);

// The coordinator connects to a worker as the account, and needs its password.
void give_citus_passwords(ControlConnection& connection, const Secrets& secrets,
                          const policy::NameSet& accounts);

// Has any table refused whose row security differs on a shard.
void check_shards(ControlConnection& connection);

// Copies the labels and clearances to the workers.
void update_workers(ControlConnection& connection);

}  // namespace trias::proxy
