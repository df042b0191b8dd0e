#include "proxy/session/seat.hpp"

#include <boost/endian/buffers.hpp>

#include "crypto/primitives.hpp"

namespace trias::proxy {

wire::Task<std::string> Seat::run_as_control(std::string script, std::string query,
                                             ExecutionPointer on_behalf_of) const {
  const boost::endian::big_int32_buf_t session(process);
  const std::string signed_text =
      std::string(session.data(), session.data() + sizeof session) + crypto::sha256(script) + query;
  std::string proof = crypto::hmac_sha256(jurisdiction.secrets.key_for("run"), signed_text);
  return relay.ask("SELECT trias.run($1, $2, $3)", std::move(on_behalf_of),
                   {std::move(script), std::move(query), std::move(proof)});
}

}  // namespace trias::proxy
