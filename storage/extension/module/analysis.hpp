// Makes a statement that the proxy never sees, such as a routine's, mean what it would on plain columns.
//
// PostgreSQL has no hook before it analyses a statement. So one that turns out to compute on a sealed value
// is analysed a second time, with declared types, and that result takes the place of the first.
#pragma once

namespace trias::extension {

void install_analysis_hooks();

}  // namespace trias::extension
