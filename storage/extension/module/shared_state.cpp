#include "storage/extension/module/shared_state.hpp"

extern "C" {
#include <port/atomics.h>
#include <storage/ipc.h>
#include <storage/lwlock.h>
#include <storage/proc.h>
#include <storage/shmem.h>
}

namespace trias::extension {
namespace {

// Other versions of the library may be using this too: if the layout changes, so must the name.
constexpr const char* state_name = "trias state 1";

struct SharedState {
  bool ready;
  TransportKeys transport;
  pg_atomic_uint64 key_generation;

  // Followed by an entry for each process slot: the id of the process, if it is admitted.
  int& admitted(const PGPROC* process) { return reinterpret_cast<int*>(this + 1)[process->pgprocno]; }
};

SharedState* attached = nullptr;

// PostgreSQL keeps about 100 kB of shared memory for libraries that are not preloaded.
void attach() {
  const Size size = sizeof(SharedState) + ProcGlobal->allProcCount * sizeof(int);
  LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
  bool found = false;
  auto* state = static_cast<SharedState*>(ShmemInitStruct(state_name, size, &found));
  if (!found) memset(static_cast<void*>(state), 0, size);
  if (!state->ready) {
    state->transport = guarded(TransportKeys::generate);
    pg_atomic_init_u64(&state->key_generation, 1);
    state->ready = true;
  }
  LWLockRelease(AddinShmemInitLock);
  attached = state;
}

SharedState& shared() {
  if (attached == nullptr) attach();
  return *attached;
}

void end_admission(int /*code*/, Datum /*argument*/) { attached->admitted(MyProc) = 0; }

void require_superuser() {
  if (!superuser())
    fail(ERRCODE_INSUFFICIENT_PRIVILEGE, "only Trias can admit a session to encrypted columns");
}

}  // namespace

const TransportKeys& transport_keys() { return shared().transport; }

std::uint64_t key_generation() { return pg_atomic_read_u64(&shared().key_generation); }

void advance_key_generation() { pg_atomic_fetch_add_u64(&shared().key_generation, 1); }

bool session_is_admitted() {
  static bool admitted = false;
  if (!admitted) {
    const PGPROC* leader = MyProc->lockGroupLeader != nullptr ? MyProc->lockGroupLeader : MyProc;
    admitted = leader->pid != 0 && shared().admitted(leader) == leader->pid;
  }
  return admitted;
}

SQL_FUNCTION(trias_admit_session) {
  require_superuser();
  if (!session_is_admitted()) {
    SharedState& state = shared();
    before_shmem_exit(end_admission, 0);
    state.admitted(MyProc) = MyProcPid;
  }
  PG_RETURN_VOID();
}

}  // namespace trias::extension
