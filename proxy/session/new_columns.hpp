// Puts the columns that a client's DDL has made into their slots, before its transaction can commit.
#pragma once

#include "proxy/session/seat.hpp"

namespace trias::proxy {

// Returns whether there were any. A copy of an encrypted column that the policy doesn't name becomes plain.
wire::Task<bool> fit_new_columns(const Seat& seat, const policy::Plan& plan, const policy::Catalog& before,
                                 const policy::Catalog& after, ExecutionPointer execution);

}  // namespace trias::proxy
