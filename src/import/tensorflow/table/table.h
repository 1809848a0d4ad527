#pragma once

#include <map>
#include <string>
#include <string_view>

namespace treadle::core::tensorflow {

using Table = std::map<std::string, std::string>;

// Reads the entries of a LevelDB table file, or says in `problem` why it cannot. It is in the module "table".
extern "C" void treadle_read_table(std::string_view bytes, Table& entries, std::string& problem);

}  // namespace treadle::core::tensorflow
