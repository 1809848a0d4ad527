// Lookups in a static table.

#include "import/grouping.h"
#include "import/tensorflow/converter.h"
#include "import/tensorflow/rewrites.h"

namespace treadle::core::tensorflow {
namespace {

Value* find_keys(Call& c) { return look_up(c.b, c.constant(0), c.in(1), c.in(2), c.in(3)); }

const ConverterRegistration kConverters{
    {kStaticLookup, find_keys},
    {kTableSize, [](Call& c) { return element_count(c.b, c.in(0)); }},
};

}  // namespace
}  // namespace treadle::core::tensorflow
